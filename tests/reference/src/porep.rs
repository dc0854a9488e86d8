//! Sealing a sector, and Filecoin's circuit, prover and verifier for it.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use filecoin_proofs::{parameters::public_params, DefaultPieceHasher, MerkleTreeTrait, VanillaSealProof};
use filecoin_proofs_api::{seal, ProverId, RegisteredSealProof, UnpaddedBytesAmount};
use rand::{rngs::OsRng, rngs::StdRng, Rng, RngCore, SeedableRng};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::{PublicInputs, StackedCircuit, StackedCompound, Tau};

type Compound<Tree> = StackedCompound<Tree, DefaultPieceHasher>;
type Circuit<Tree> = StackedCircuit<Tree, DefaultPieceHasher>;
pub type C1 = seal::SealCommitPhase1Output;

/// Seals seeded random data, so that the same arguments always give the same C1 output.
pub fn seal(proof: RegisteredSealProof, prover: ProverId, sector: u64) -> Result<C1> {
    let mut rng = StdRng::seed_from_u64(sector);
    let folder = tempfile::tempdir()?;
    let [cache, staged, sealed] = ["cache", "staged", "sealed"].map(|name| folder.path().join(name));
    fs::create_dir(&cache)?;
    fs::File::create(&sealed)?;

    let size = UnpaddedBytesAmount::from(proof.sector_size());
    let mut data = vec![0; size.0 as usize];
    rng.fill_bytes(&mut data);
    let (piece, _) = seal::write_and_preprocess(proof, &data[..], fs::File::create(&staged)?, size)?;
    let (pieces, sector, ticket, seed) = ([piece], sector.into(), rng.gen(), rng.gen());
    let labels =
        seal::seal_pre_commit_phase1(proof, &cache, &staged, &sealed, prover, sector, ticket, &pieces)?;
    let roots = seal::seal_pre_commit_phase2(labels, &cache, &sealed)?;
    seal::seal_commit_phase1(&cache, &sealed, prover, sector, ticket, seed, roots, &pieces)
}

/// Reads a bare C1 output.
pub fn read(path: &Path) -> Result<C1> {
    serde_json::from_slice(&fs::read(path)?).context("not a bare C1 output")
}

pub fn verify(c1: &C1, prover: ProverId, sector: u64, proof: &[u8]) -> Result<bool> {
    seal::verify_seal(
        c1.registered_proof,
        c1.comm_r,
        c1.comm_d,
        prover,
        sector.into(),
        c1.ticket,
        c1.seed,
        proof,
    )
}

pub fn make_parameters<Tree: 'static + MerkleTreeTrait>(proof: RegisteredSealProof) -> Result<()> {
    let shape = public_params::<Tree>(&proof.as_v1_config())?;
    Compound::<Tree>::groth_params(Some(&mut OsRng), &shape)?;
    Compound::<Tree>::verifying_key(Some(&mut OsRng), &shape)?;
    Ok(())
}

pub fn blank<Tree: 'static + MerkleTreeTrait>(proof: RegisteredSealProof) -> Result<Circuit<Tree>> {
    Ok(Compound::<Tree>::blank_circuit(&public_params::<Tree>(&proof.as_v1_config())?))
}

/// The circuit of the first partition, with its values.
pub fn assigned<Tree: 'static + MerkleTreeTrait>(c1: C1) -> Result<Circuit<Tree>> {
    let shape = public_params::<Tree>(&c1.registered_proof.as_v1_config())?;
    let inputs = PublicInputs {
        replica_id: filecoin_proofs::as_safe_commitment(&c1.replica_id.into(), "replica_id")?,
        tau: Some(Tau {
            comm_d: c1.comm_d.into(),
            comm_r: filecoin_proofs::as_safe_commitment(&c1.comm_r, "comm_r")?,
        }),
        seed: Some(c1.seed),
        k: None,
    };
    let partitions: Vec<Vec<VanillaSealProof<Tree>>> = c1.vanilla_proofs.try_into()?;
    Compound::<Tree>::circuit(&inputs, (), &partitions[0], &shape, Some(0))
}
