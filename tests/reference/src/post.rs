//! WindowPoSt and WinningPoSt jobs, and Filecoin's verifiers for them.

use std::collections::BTreeMap;

use anyhow::Result;
use filecoin_proofs::{
    as_safe_commitment, parameters, partition_vanilla_proofs, with_shape, MerkleTreeTrait,
};
use filecoin_proofs_api::{
    post, Commitment, FallbackPoStSectorProof, PoStType, PrivateReplicaInfo, ProverId, PublicReplicaInfo,
    RegisteredPoStProof, SectorId,
};
use serde::{Deserialize, Serialize};
use storage_proofs_post::fallback::{PublicInputs, PublicParams, PublicSector};

use crate::jobs::{Input, Job};
use crate::sectors::{registered, seal_of_size, Sealed};

/// A PoSt's public inputs do not depend on the prover.
const PROVER: ProverId = [1; 32];

#[derive(Serialize, Deserialize)]
pub struct Post {
    registered_proof: usize,
    #[serde(with = "hex")]
    randomness: [u8; 32],
    pub inputs: Vec<Input>,
}

pub fn post_proof(number: usize) -> Result<RegisteredPoStProof> {
    registered(&["StackedDrgWinning{}V1", "StackedDrgWindow{}V1", "StackedDrgWindow{}V1_2"], number)
}

pub fn shape<Tree: 'static + MerkleTreeTrait>(proof: RegisteredPoStProof) -> Result<PublicParams> {
    match proof.typ() {
        PoStType::Winning => parameters::winning_post_public_params::<Tree>(&proof.as_v1_config()),
        PoStType::Window => parameters::window_post_public_params::<Tree>(&proof.as_v1_config()),
    }
}

pub fn make(registered_proof: usize, sectors: &[u64]) -> Result<Job> {
    let (proof, randomness) = (post_proof(registered_proof)?, std::array::from_fn(|i| 200 - 5 * i as u8));
    let mut ascending: Vec<SectorId> = sectors.iter().map(|&sector| sector.into()).collect();
    ascending.sort();
    let challenges = post::generate_fallback_sector_challenges(proof, &randomness, &ascending, PROVER)?;
    let mut inputs = Vec::new();
    for &sector in sectors {
        let (sealed, sector) = (Sealed::new(seal_of_size(registered_proof)?, PROVER, sector)?, sector.into());
        let replica = PrivateReplicaInfo::new(proof, sealed.roots.comm_r, sealed.cache, sealed.replica);
        let vanilla = post::generate_single_vanilla_proof(proof, sector, &replica, &challenges[&sector])?;
        inputs.push(Input::inline(&vanilla));
    }
    let job = Post { registered_proof, randomness, inputs };
    Ok(if proof.typ() == PoStType::Winning { Job::WinningPost(job) } else { Job::WindowPost(job) })
}

impl Post {
    /// Each sector's comm_r, which is all that the chain knows of it.
    fn sectors(&self) -> Result<BTreeMap<SectorId, Commitment>> {
        self.inputs.iter().map(|input| Ok(bincode::deserialize(&input.bytes()?)?)).collect()
    }

    pub fn verify(&self, proof: &[u8]) -> Result<bool> {
        let kind = post_proof(self.registered_proof)?;
        let replicas =
            self.sectors()?.into_iter().map(|(id, r)| (id, PublicReplicaInfo::new(kind, r))).collect();
        match kind.typ() {
            PoStType::Winning => post::verify_winning_post(&self.randomness, proof, &replicas, PROVER),
            PoStType::Window => {
                post::verify_window_post(&self.randomness, &[(kind, proof)], &replicas, PROVER)
            }
        }
    }

    pub fn check(&self) -> Result<bool> {
        let kind = post_proof(self.registered_proof)?;
        with_shape!(kind.sector_size().0, check_vanilla, self, kind)
    }
}

/// The check that Filecoin's prover makes of vanilla proofs.
fn check_vanilla<Tree: 'static + MerkleTreeTrait>(job: &Post, kind: RegisteredPoStProof) -> Result<bool> {
    let shape = shape::<Tree>(kind)?;
    let copies = if kind.typ() == PoStType::Winning { shape.sector_count } else { 1 };
    let mut sectors = Vec::new();
    for (id, comm_r) in job.sectors()? {
        sectors.extend(vec![PublicSector { id, comm_r: as_safe_commitment(&comm_r, "comm_r")? }; copies]);
    }
    let partitions = sectors.len().div_ceil(shape.sector_count);
    let statement = PublicInputs {
        randomness: as_safe_commitment(&job.randomness, "randomness")?,
        prover_id: as_safe_commitment(&PROVER, "prover_id")?,
        sectors,
        k: None,
    };
    let proofs: Vec<FallbackPoStSectorProof<Tree>> =
        job.inputs.iter().map(|input| Ok(bincode::deserialize(&input.bytes()?)?)).collect::<Result<_>>()?;
    Ok(partition_vanilla_proofs(&kind.as_v1_config(), &shape, &statement, partitions, &proofs).is_ok())
}
