//! Filecoin's circuits, by cuzk's names for them.

use anyhow::{bail, Context, Result};
use bellperson::Circuit;
use blstrs::Scalar as Fr;
use filecoin_proofs::{parameters::public_params, with_shape, MerkleTreeTrait};
use rand::rngs::OsRng;
use storage_proofs_core::{
    compound_proof::{CircuitComponent, CompoundProof},
    parameter_cache::{CacheableParameters, ParameterSetMetadata},
    proof::ProofScheme,
};
use storage_proofs_post::fallback::FallbackPoStCompound;
use storage_proofs_update::{constants::TreeRHasher, EmptySectorUpdateCompound, PublicParams};

use crate::sectors::{seal_of_size, SIZES};
use crate::systems::{watch, Counts, Watcher};
use crate::{porep, post};

pub enum Action<'a, W> {
    MakeParameters,
    Watch(&'a mut W),
}

/// The counts are those of a circuit that was watched.
pub fn act(name: &str, action: Action<impl Watcher>) -> Result<Counts> {
    let (kind, size) = name.split_once('-').context("a circuit's name is its kind and its size")?;
    let size = SIZES.iter().position(|known| known.0 == size).context("no sector has this size")?;
    with_shape!(seal_of_size(size)?.sector_size().0, act_on_kind, kind, size, action)
}

/// `with_shape!` names one type parameter, so the watcher's type is left to `impl`.
fn act_on_kind<Tree: 'static + MerkleTreeTrait<Hasher = TreeRHasher>>(
    kind: &str,
    size: usize,
    action: Action<impl Watcher>,
) -> Result<Counts> {
    let seal = seal_of_size(size)?;
    match kind {
        "porep" => {
            act_on::<_, _, porep::Compound<Tree>>(&public_params::<Tree>(&seal.as_v1_config())?, action)
        }
        "winning" | "wpost" => {
            let proof = post::post_proof(if kind == "winning" { size } else { SIZES.len() + size })?;
            act_on::<_, _, FallbackPoStCompound<Tree>>(&post::shape::<Tree>(proof)?, action)
        }
        "snap" => {
            let shape = PublicParams::from_sector_size(seal.sector_size().0);
            act_on::<_, _, EmptySectorUpdateCompound<Tree>>(&shape, action)
        }
        _ => bail!("no kind of circuit is called {kind}"),
    }
}

fn act_on<'a, S, C, Compound>(shape: &S::PublicParams, action: Action<impl Watcher>) -> Result<Counts>
where
    S: ProofScheme<'a>,
    S::Proof: Sync + Send,
    S::PublicParams: ParameterSetMetadata + Sync + Send,
    S::PublicInputs: Clone + Sync,
    C: Circuit<Fr> + CircuitComponent + Send,
    Compound: CompoundProof<'a, S, C> + CacheableParameters<C, S::PublicParams>,
{
    if let Action::Watch(watcher) = action {
        return Ok(watch(Compound::blank_circuit(shape), watcher)?);
    }
    Compound::groth_params(Some(&mut OsRng), shape)?;
    Compound::verifying_key(Some(&mut OsRng), shape)?;
    Ok(Counts::default())
}
