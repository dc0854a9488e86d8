//! SnapDeals jobs, and Filecoin's verifiers for them.

use std::fs;

use anyhow::Result;
use filecoin_proofs_api::{update, Commitment, PartitionProofBytes, RegisteredUpdateProof};
use rand::{rngs::StdRng, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::jobs::{Input, Job};
use crate::sectors::{registered, seal_of_size, stage, Sealed};

#[derive(Serialize, Deserialize)]
pub struct Snap {
    registered_proof: usize,
    #[serde(with = "hex")]
    comm_r_old: Commitment,
    #[serde(with = "hex")]
    comm_r_new: Commitment,
    #[serde(with = "hex")]
    comm_d_new: Commitment,
    pub inputs: Vec<Input>,
}

fn update_proof(number: usize) -> Result<RegisteredUpdateProof> {
    registered(&["StackedDrg{}V1"], number)
}

pub fn make(registered_proof: usize) -> Result<Job> {
    let (proof, seal) = (update_proof(registered_proof)?, seal_of_size(registered_proof)?);
    let old = Sealed::new(seal, [1; 32], 1)?;
    let [cache, staged, replica] =
        ["new cache", "new data", "updated"].map(|name| old.folder.path().join(name));
    fs::create_dir(&cache)?;
    fs::File::create(&replica)?.set_len(seal.sector_size().0)?;

    let pieces = stage(seal, &staged, &mut StdRng::seed_from_u64(0))?;
    let new = update::empty_sector_update_encode_into(
        proof,
        &replica,
        &cache,
        &old.replica,
        &old.cache,
        &staged,
        &pieces,
    )?;
    let (comm_r_old, comm_r_new, comm_d_new) = (old.roots.comm_r, new.comm_r_new, new.comm_d_new);
    let partitions = update::generate_partition_proofs(
        proof,
        comm_r_old,
        comm_r_new,
        comm_d_new,
        &old.replica,
        &old.cache,
        &replica,
        &cache,
    )?;
    let inputs = partitions.iter().map(|partition| Input::inline(&partition.0)).collect();
    Ok(Job::Snap(Snap { registered_proof, comm_r_old, comm_r_new, comm_d_new, inputs }))
}

impl Snap {
    pub fn verify(&self, proof: &[u8]) -> Result<bool> {
        let kind = update_proof(self.registered_proof)?;
        update::verify_empty_sector_update_proof(
            kind,
            proof,
            self.comm_r_old,
            self.comm_r_new,
            self.comm_d_new,
        )
    }

    pub fn check(&self) -> Result<bool> {
        let kind = update_proof(self.registered_proof)?;
        let partitions: Vec<_> =
            self.inputs.iter().map(|input| input.bytes().map(PartitionProofBytes)).collect::<Result<_>>()?;
        update::verify_partition_proofs(kind, &partitions, self.comm_r_old, self.comm_r_new, self.comm_d_new)
    }
}
