//! Filecoin's own crates behind a command line. Keys live in FIL_PROOFS_PARAMETER_CACHE.

mod porep;
mod systems;

use std::{fs, path::PathBuf, process::ExitCode, time::Instant};

use anyhow::{bail, Result};
use clap::{Args, Parser};
use filecoin_proofs::{with_shape, MerkleTreeTrait};
use filecoin_proofs_api::{seal::seal_commit_phase2, ProverId, RegisteredSealProof};
use serde_json::json;
use systems::{watch, Counts, Fingerprint, Rows, Watcher, Witness};

#[derive(Args)]
struct Sector {
    #[arg(long, default_value_t = 1000)]
    miner: u64,
    #[arg(long, default_value_t = 1)]
    sector: u64,
}

impl Sector {
    /// The miner's number as unsigned LEB128.
    fn prover(&self) -> ProverId {
        std::array::from_fn(|i| {
            let rest = self.miner.checked_shr(7 * i as u32).unwrap_or(0);
            (rest & 0x7f) as u8 | if rest > 0x7f { 0x80 } else { 0 }
        })
    }
}

#[derive(Parser)]
enum Command {
    /// Seal a sector and write its C1 output. PROOF is a name such as StackedDrg2KiBV1_1.
    Seal {
        proof: String,
        c1: PathBuf,
        #[command(flatten)]
        at: Sector,
    },
    /// Make random parameters for a circuit such as porep-2k.
    Params { circuit: String },
    /// Run seal_commit_phase2 and print the seconds that it took.
    Prove {
        c1: PathBuf,
        proof: PathBuf,
        #[command(flatten)]
        at: Sector,
    },
    /// Run verify_seal: exit 0 if it accepts, 1 if it does not.
    Verify {
        c1: PathBuf,
        proof: PathBuf,
        #[command(flatten)]
        at: Sector,
    },
    /// Print a circuit's counts and the fingerprints of A, B and C.
    Fingerprint { circuit: String },
    /// Print the rows from FIRST up to END.
    Rows { circuit: String, first: usize, end: usize },
    /// Write the first partition's inputs and auxiliaries, 32 little-endian bytes each.
    Witness { c1: PathBuf, output: PathBuf },
}

fn seal_proof(name: &str) -> Result<RegisteredSealProof> {
    Ok(serde_json::from_value(json!(name))?)
}

fn circuit_proof(circuit: &str) -> Result<RegisteredSealProof> {
    let size = match circuit {
        "porep-2k" => "2KiB",
        "porep-8m" => "8MiB",
        "porep-512m" => "512MiB",
        "porep-32g" => "32GiB",
        "porep-64g" => "64GiB",
        _ => bail!("no circuit is called {circuit}"),
    };
    seal_proof(&format!("StackedDrg{size}V1_1"))
}

/// `with_shape!` names one type parameter, so the watcher's type is left to `impl`.
fn watch_blank<Tree: 'static + MerkleTreeTrait>(
    proof: RegisteredSealProof,
    watcher: &mut impl Watcher,
) -> Result<Counts> {
    Ok(watch(porep::blank::<Tree>(proof)?, watcher)?)
}

fn watch_named(circuit: &str, watcher: &mut impl Watcher) -> Result<Counts> {
    let proof = circuit_proof(circuit)?;
    with_shape!(proof.sector_size().0, watch_blank, proof, watcher)
}

fn witness<Tree: 'static + MerkleTreeTrait>(c1: porep::C1) -> Result<Vec<u8>> {
    let mut witness = Witness::default();
    watch(porep::assigned::<Tree>(c1)?, &mut witness)?;
    Ok([witness.inputs, witness.aux].concat())
}

fn run(command: Command) -> Result<bool> {
    use porep::make_parameters;
    match command {
        Command::Seal { proof, c1, at } => {
            fs::write(c1, serde_json::to_vec(&porep::seal(seal_proof(&proof)?, at.prover(), at.sector)?)?)?
        }
        Command::Params { circuit } => {
            let proof = circuit_proof(&circuit)?;
            with_shape!(proof.sector_size().0, make_parameters, proof)?
        }
        Command::Prove { c1, proof, at } => {
            let start = Instant::now();
            fs::write(proof, seal_commit_phase2(porep::read(&c1)?, at.prover(), at.sector.into())?.proof)?;
            println!("{}", json!({"seconds": start.elapsed().as_secs_f64()}));
        }
        Command::Verify { c1, proof, at } => {
            return porep::verify(&porep::read(&c1)?, at.prover(), at.sector, &fs::read(proof)?)
        }
        Command::Fingerprint { circuit } => {
            let mut fingerprint = Fingerprint::new();
            let counts = watch_named(&circuit, &mut fingerprint)?;
            println!("{}", fingerprint.report(counts));
        }
        Command::Rows { circuit, first, end } => {
            watch_named(&circuit, &mut Rows(first..end))?;
        }
        Command::Witness { c1, output } => {
            let c1 = porep::read(&c1)?;
            fs::write(output, with_shape!(c1.registered_proof.sector_size().0, witness, c1)?)?
        }
    }
    Ok(true)
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(accepted) => ExitCode::from(!accepted as u8),
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}
