"""cuzk beside RISC Zero's CUDA prover, on the same keys and witnesses. Exits with 1 if a proof is invalid.

    benchmarks/peers/build PEERS risc0
    python benchmarks/against_risc0.py PEERS FOLDER/NAME ...

circom_files.py says what a circuit needs. Keys are resident, and times are medians after a warm-up. The peer
goes from a witness in memory to a proof, as do our stages from the upload to the assembly. Our whole job also
reads and hashes the .wtns file, passes between processes and verifies the proof.
"""

import asyncio
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from circom_circuit import Circuit, Sample, prepare_all, resident

from engine.curves import BN254
from engine.jobs.messages import STAGES

WARM_UPS, REPEATS = 3, 9
PROVING = STAGES[STAGES.index("upload") : STAGES.index("verification")]


def to_document(proof: str) -> dict[str, Any]:
    """The harness prints the coordinates of A, C and B, each little-endian and in Montgomery form."""
    data, inverse = bytes.fromhex(proof), pow(2, -256, BN254.modulus)
    numbers = (int.from_bytes(data[at : at + 32], "little") for at in range(0, len(data), 32))
    ax, ay, cx, cy, *b = (str(number * inverse % BN254.modulus) for number in numbers)
    points = {"pi_a": [ax, ay, "1"], "pi_b": [b[:2], b[2:], ["1", "0"]], "pi_c": [cx, cy, "1"]}
    return points | {"protocol": "groth16", "curve": "bn128"}


async def ours(circuits: list[Circuit]) -> list[list[Sample]]:
    async with resident(circuits) as engine:
        return [[await circuit.prove_on(engine) for _ in range(WARM_UPS + REPEATS)] for circuit in circuits]


def compare(peers: Path, circuit: Circuit, samples: list[Sample]) -> bool:
    command = [peers / "risc0", circuit.files.zkey, circuit.wtns, str(REPEATS)]
    if (peer := subprocess.run(command, stdout=subprocess.PIPE)).returncode:
        print(f"{circuit.name}, the peer failed: status {peer.returncode}")
        return False
    line = json.loads(peer.stdout)
    theirs = statistics.median(line["seconds"])
    valid = sum(circuit.accepts(to_document(proof)) for proof in line["proofs"])
    whole = statistics.median(wall for wall, _ in samples)
    proving = statistics.median(sum(timings[stage] for stage in PROVING) for _, timings in samples)
    print(
        f"{circuit.name}, {line['peer']} {line['version']}: {theirs * 1e3:.1f} ms, "
        f"{valid} of {REPEATS} valid. cuzk's proving {proving * 1e3:.1f} ms, {proving / theirs:.2f}; "
        f"its whole job {whole * 1e3:.1f} ms, {whole / theirs:.2f}",
        flush=True,
    )
    return valid == REPEATS


if __name__ == "__main__":
    folder, *stems = (Path(argument).absolute() for argument in sys.argv[1:])
    prepared = prepare_all(stems)
    # Our engine has left the card before the peer starts.
    runs = zip(prepared, asyncio.run(ours(prepared)), strict=True)
    are_valid = [compare(folder, circuit, samples[WARM_UPS:]) for circuit, samples in runs]
    sys.exit(not all(are_valid))
