"""Many sectors with valid proofs, at no cost: Groth16's simulator makes them from a setup's secrets."""

import base64
import dataclasses
import functools
import json
import random
from pathlib import Path

from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from engine import clock
from engine.filecoin.circuits import find_circuit
from engine.filecoin.parameters import SRS, Parameters
from engine.filecoin.seal import SEAL_PROOFS, Seal
from engine.groth16.snarkpack.srs import write_srs
from engine.groth16.snarkpack.vectors import G1, G2, ORDER, PAIRING
from engine.groth16.verify import write_proof
from engine.jobs.requests import split_document, to_request
from engine.workers.aggregation import AggregationWorker
from support.fakes import FAKE_DEVICE, FakeVerifier, Stage

INTERACTIVE, NON_INTERACTIVE = 5, 15
_ALPHA, _BETA, _GAMMA, _DELTA = (random.Random(n).randrange(ORDER) for n in range(4))


def g1(scalar):
    return G1Point() * Scalar(scalar % ORDER)


def g2(scalar):
    return G2Point() * Scalar(scalar % ORDER)


@functools.cache
def _input_secret(number):
    return random.Random(f"input {number}").randrange(ORDER)


def simulate(inputs):
    chance = random.Random(repr(inputs))
    a, b = chance.randrange(ORDER), chance.randrange(ORDER)
    public = sum(_input_secret(number) * value for number, value in enumerate([1, *inputs]))
    c = (a * b - _ALPHA * _BETA - _GAMMA * public) * pow(_DELTA, -1, ORDER)
    return write_proof(PAIRING, [g1(a), g2(b), g1(c)])


def write_keys(folder, proofs=128, circuit="porep-2k"):
    """Writes the verifying key under which `simulate` proves, and an SRS unless `proofs` is None."""
    folder.mkdir(parents=True, exist_ok=True)
    keys, count = Parameters.at(folder, dev=True), find_circuit(circuit).inputs
    head = [(G1, g1(_ALPHA)), (G1, g1(_BETA)), (G2, g2(_BETA)), (G2, g2(_GAMMA))]
    head += [(G1, g1(_DELTA)), (G2, g2(_DELTA))]
    inputs = (PAIRING.encode(G1, g1(_input_secret(number))) for number in range(count))
    keys.path(circuit, "vk").write_bytes(
        b"".join([*(PAIRING.encode(*each) for each in head), count.to_bytes(4), *inputs])
    )
    if proofs:
        with keys.path(SRS, SRS).open("wb") as file:
            write_srs(file, proofs)
    return folder


def aggregate_job(sectors, registered_proof=INTERACTIVE, version=2, miner=1000):
    proof, listed = list(SEAL_PROOFS.values())[registered_proof], []
    for sector in range(1, sectors + 1):
        chance = random.Random(sector)
        ticket, seed = chance.randbytes(32), chance.randbytes(32)
        comm_d, comm_r = chance.randbytes(31) + b"\1", chance.randbytes(31) + b"\1"
        seal = Seal(proof, proof.replica_id(miner, sector, ticket, comm_d), comm_d, comm_r, seed)
        values = {"ticket": ticket, "seed": seed, "comm_d": comm_d, "comm_r": comm_r}
        proofs = base64.b64encode(b"".join(map(simulate, seal.all_public_inputs()))).decode()
        listed.append({"sector": sector, **{name: v.hex() for name, v in values.items()}, "proof": proofs})
    fields = {"registered_proof": registered_proof, "miner": miner, "version": version}
    return {"kind": "aggregate", **fields, "sectors": listed}


def request_of(document):
    return to_request(split_document(json.dumps(document).encode()), Path())


def elements(proofs):
    """The start and size of each group element in the aggregate of that many proofs, a power of two."""
    halves = 2 * (proofs.bit_length() - 1)
    sizes = (
        [288] * 5
        + [48, 4]
        + [288] * 5 * halves
        + [48] * halves
        + [48, 96, 48, 96, 96, 48, 48, 96, 96, 48, 48]
    )
    return [(sum(sizes[:number]), size) for number, size in enumerate(sizes) if size > 4]


def with_element_changed(aggregate, start, size):
    """The element becomes another of its group, so that the aggregate is still well formed."""
    other = {48: g1(7).to_compressed_bytes(), 96: g2(7).to_compressed_bytes()}.get(size)
    return (
        aggregate[:start] + bytes(other or aggregate[0 if start else 288 :][:288]) + aggregate[start + size :]
    )


class _SimulatingVerifier(FakeVerifier):
    def sum_inputs(self, key, inputs):
        """The engine hands this on to `assemble`, which needs the inputs themselves."""
        return inputs

    def assemble(self, key, sums, inputs):
        return simulate(inputs), clock.now()


SIMULATING = dataclasses.replace(FAKE_DEVICE, verification=_SimulatingVerifier)
"""Synthesises real jobs, and gives proofs that are valid under the key of `write_keys`."""


class _HeldAggregation(AggregationWorker):
    def aggregate(self, aggregation, proofs):
        Stage().write(event="aggregation")
        Stage().hold_while("hold aggregation")
        return super().aggregate(aggregation, proofs)


HELD_AGGREGATION = dataclasses.replace(SIMULATING, aggregation=_HeldAggregation)
