//! Sealed sectors of seeded random data, so that the same arguments always give the same sector.

use std::{fs, path::Path, path::PathBuf};

use anyhow::{Context, Result};
use filecoin_proofs_api::{seal, PieceInfo, ProverId, RegisteredSealProof, Ticket, UnpaddedBytesAmount};
use rand::{rngs::StdRng, Rng, RngCore, SeedableRng};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

/// As in circuit names and in the names of registered proofs, in the order of their numbers.
pub const SIZES: [(&str, &str); 5] =
    [("2k", "2KiB"), ("8m", "8MiB"), ("512m", "512MiB"), ("32g", "32GiB"), ("64g", "64GiB")];

/// The registered proof of a number, among names in which `{}` stands for each size in turn.
pub fn registered<Proof: DeserializeOwned>(names: &[&str], number: usize) -> Result<Proof> {
    let name = names.get(number / SIZES.len()).context("no proof has this number")?;
    Ok(serde_json::from_value(name.replace("{}", SIZES[number % SIZES.len()].1).into())?)
}

/// The V1_1 seal of the same sector size as a registered number of any kind.
pub fn seal_of_size(number: usize) -> Result<RegisteredSealProof> {
    registered(&["StackedDrg{}V1_1"], number % SIZES.len())
}

/// Fills a sector with one piece.
pub fn stage(proof: RegisteredSealProof, path: &Path, rng: &mut StdRng) -> Result<[PieceInfo; 1]> {
    let size = UnpaddedBytesAmount::from(proof.sector_size());
    let mut data = vec![0; size.0 as usize];
    rng.fill_bytes(&mut data);
    Ok([seal::write_and_preprocess(proof, &data[..], fs::File::create(path)?, size)?.0])
}

pub struct Sealed {
    pub folder: TempDir,
    pub cache: PathBuf,
    pub replica: PathBuf,
    pub pieces: [PieceInfo; 1],
    pub ticket: Ticket,
    pub seed: Ticket,
    pub roots: seal::SealPreCommitPhase2Output,
}

impl Sealed {
    pub fn new(proof: RegisteredSealProof, prover: ProverId, sector: u64) -> Result<Self> {
        let mut rng = StdRng::seed_from_u64(sector);
        let folder = tempfile::tempdir()?;
        let [cache, staged, replica] = ["cache", "staged", "sealed"].map(|name| folder.path().join(name));
        fs::create_dir(&cache)?;
        fs::File::create(&replica)?;

        let pieces = stage(proof, &staged, &mut rng)?;
        let (sector, ticket, seed) = (sector.into(), rng.gen(), rng.gen());
        let labels =
            seal::seal_pre_commit_phase1(proof, &cache, &staged, &replica, prover, sector, ticket, &pieces)?;
        let roots = seal::seal_pre_commit_phase2(labels, &cache, &replica)?;
        Ok(Self { folder, cache, replica, pieces, ticket, seed, roots })
    }
}
