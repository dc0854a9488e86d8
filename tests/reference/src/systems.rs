//! Constraint systems that watch a circuit go by and keep none of its rows.

use std::ops::Range;

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar as Fr;
use ff::{Field, PrimeField};
use serde_json::{json, Value};

type Sum = LinearCombination<Fr>;
type Synthesis<T> = Result<T, SynthesisError>;

pub trait Watcher: Send {
    fn wire(&mut self, _wire: Index, _value: impl FnOnce() -> Synthesis<Fr>) -> Synthesis<()> {
        Ok(())
    }
    fn row(&mut self, _number: usize, _sums: [Sum; 3]) {}
}

#[derive(Default)]
pub struct Counts {
    rows: usize,
    inputs: usize,
    aux: usize,
}

struct System<'a, W> {
    watcher: &'a mut W,
    counts: Counts,
}

/// Synthesises as bellperson's setup and prover do: the constant first, the input rows last.
pub fn watch(circuit: impl Circuit<Fr>, watcher: &mut impl Watcher) -> Synthesis<Counts> {
    let mut system = System { watcher, counts: Counts::default() };
    system.alloc_input(|| "", || Ok(Fr::ONE))?;
    circuit.synthesize(&mut system)?;
    for i in 0..system.counts.inputs {
        system.enforce(|| "", |sum| sum + Variable(Index::Input(i)), |sum| sum, |sum| sum);
    }
    Ok(system.counts)
}

impl<W: Watcher> ConstraintSystem<Fr> for System<'_, W> {
    type Root = Self;

    fn alloc<F: FnOnce() -> Synthesis<Fr>, A, AR>(&mut self, _: A, value: F) -> Synthesis<Variable> {
        let wire = Index::Aux(self.counts.aux);
        self.counts.aux += 1;
        self.watcher.wire(wire, value).map(|()| Variable(wire))
    }

    fn alloc_input<F: FnOnce() -> Synthesis<Fr>, A, AR>(&mut self, _: A, value: F) -> Synthesis<Variable> {
        let wire = Index::Input(self.counts.inputs);
        self.counts.inputs += 1;
        self.watcher.wire(wire, value).map(|()| Variable(wire))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(Sum) -> Sum,
        LB: FnOnce(Sum) -> Sum,
        LC: FnOnce(Sum) -> Sum,
    {
        self.watcher.row(self.counts.rows, [a(Sum::zero()), b(Sum::zero()), c(Sum::zero())]);
        self.counts.rows += 1;
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}
    fn pop_namespace(&mut self) {}
    fn get_root(&mut self) -> &mut Self {
        self
    }
}

pub fn hex_of(value: &Fr) -> String {
    hex::encode(value.to_bytes_be())
}

fn terms(sum: &Sum) -> impl Iterator<Item = (Index, &Fr)> {
    sum.iter().filter(|(_, k)| !k.is_zero_vartime()).map(|(wire, k)| (wire.0, k))
}

/// base^i for i < 2^32, from two small tables.
struct Powers(Vec<Fr>, Vec<Fr>);

impl Powers {
    fn of(base: Fr) -> Self {
        let table = |step: Fr| std::iter::successors(Some(Fr::ONE), move |x| Some(x * step)).take(1 << 16);
        Self(table(base).collect(), table(base.pow_vartime([1 << 16])).collect())
    }

    fn at(&self, i: usize) -> Fr {
        self.0[i & 0xffff] * self.1[i >> 16]
    }
}

/// Each matrix as the sum of coefficient · x^row · y^column, with z in place of y for inputs.
pub struct Fingerprint {
    x: Powers,
    y: Powers,
    z: Powers,
    totals: [Fr; 3],
    /// Which wires A and B read. Inputs have the even places and auxiliaries the odd ones.
    read: [Vec<bool>; 2],
}

impl Fingerprint {
    pub fn new() -> Self {
        let point = |n: u64| Powers::of(Fr::from(n).pow_vartime([1_000_003]) + Fr::ONE);
        Self { x: point(3), y: point(5), z: point(7), totals: [Fr::ZERO; 3], read: Default::default() }
    }
}

impl Watcher for Fingerprint {
    fn row(&mut self, number: usize, sums: [Sum; 3]) {
        for (matrix, sum) in sums.iter().enumerate() {
            let mut total = Fr::ZERO;
            for (wire, k) in terms(sum) {
                let (power, place) = match wire {
                    Index::Input(i) => (self.z.at(i), 2 * i),
                    Index::Aux(i) => (self.y.at(i), 2 * i + 1),
                };
                total += power * k;
                if let Some(read) = self.read.get_mut(matrix) {
                    read.resize(read.len().max(place + 1), false);
                    read[place] = true;
                }
            }
            self.totals[matrix] += total * self.x.at(number);
        }
    }
}

impl Fingerprint {
    pub fn report(&self, counts: Counts) -> Value {
        let [a, b] = self.read.each_ref().map(|read| read.iter().filter(|&&is| is).count());
        json!({
            "rows": counts.rows, "inputs": counts.inputs, "aux": counts.aux, "a": a, "b": b,
            "fingerprints": self.totals.each_ref().map(hex_of),
        })
    }
}

/// Prints the rows in a range, a JSON line each: A, B and C as {"i3" or "w17": coefficient}.
pub struct Rows(pub Range<usize>);

impl Watcher for Rows {
    fn row(&mut self, number: usize, sums: [Sum; 3]) {
        if !self.0.contains(&number) {
            return;
        }
        let name = |wire| match wire {
            Index::Input(i) => format!("i{i}"),
            Index::Aux(i) => format!("w{i}"),
        };
        let [a, b, c] =
            sums.map(|sum| terms(&sum).map(|(wire, k)| (name(wire), hex_of(k))).collect::<Value>());
        println!("{}", json!({"row": number, "a": a, "b": b, "c": c}));
    }
}

/// The value of every wire, as 32 little-endian bytes.
#[derive(Default)]
pub struct Witness {
    pub inputs: Vec<u8>,
    pub aux: Vec<u8>,
}

impl Watcher for Witness {
    fn wire(&mut self, wire: Index, value: impl FnOnce() -> Synthesis<Fr>) -> Synthesis<()> {
        match wire {
            Index::Input(_) => self.inputs.extend(value()?.to_repr()),
            Index::Aux(_) => self.aux.extend(value()?.to_repr()),
        }
        Ok(())
    }
}
