"""Our CPU back end beside rapidsnark, in turns and with the keys resident. Exits with 1 if the bar is missed.

    python benchmarks/against_rapidsnark.py librapidsnark.so FOLDER/NAME ...

circom_files.py says what a circuit needs. Each figure is CPU time, as the median after a warm-up. Ours is
that of the engine and all its workers, from the .wtns file to the verified proof. rapidsnark's is from the
.wtns in memory to the proof, which it does not verify.
"""

import asyncio
import ctypes
import os
import statistics
import sys
import time
from pathlib import Path

import psutil
from circom_circuit import Circuit, prepare_all, resident

BAR, RUNS = 0.4, 7
TEXT_BYTES = 2**20


class Rapidsnark:
    """A prover of rapidsnark's C library, which holds one key."""

    def __init__(self, library: ctypes.CDLL, zkey: Path) -> None:
        # The prover points into these bytes, and does not copy them.
        self._library, self._zkey, self._prover = library, zkey.read_bytes(), ctypes.c_void_p()
        self._call("create", ctypes.byref(self._prover), self._zkey, ctypes.c_uint64(len(self._zkey)))

    def prove(self, wtns: bytes) -> bytes:
        proof, public = (ctypes.create_string_buffer(TEXT_BYTES) for _ in range(2))
        proof_size, public_size = (ctypes.byref(ctypes.c_uint64(TEXT_BYTES)) for _ in range(2))
        self._call(
            "prove", self._prover, wtns, ctypes.c_uint64(len(wtns)), proof, proof_size, public, public_size
        )
        return proof.value

    def _call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(256)
        if self._library[f"groth16_prover_{name}"](*arguments, error, ctypes.c_uint64(len(error))):
            sys.exit(f"rapidsnark: {error.value.decode()}")


def engine_seconds() -> float:
    workers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)


async def holds(library: ctypes.CDLL, circuit: Circuit) -> bool:
    peer, wtns, runs = Rapidsnark(library, circuit.files.zkey), circuit.wtns.read_bytes(), []
    async with resident([circuit]) as engine:
        for _ in range(RUNS + 1):
            start = engine_seconds()
            await circuit.prove_on(engine)
            seconds, start = engine_seconds() - start, time.process_time()
            proof = peer.prove(wtns)
            runs.append((seconds, time.process_time() - start))
    if not circuit.accepts(proof):
        sys.exit(f"{circuit.name}: rapidsnark's proof is invalid")
    ours, theirs = map(statistics.median, zip(*runs[1:], strict=True))
    print(
        f"{circuit.name}: {ours:.2f} s, rapidsnark {theirs:.2f} s: "
        f"{ours / theirs:.2f}, {'within' if ours / theirs <= BAR else 'MISSES'} {BAR}",
        flush=True,
    )
    return ours / theirs <= BAR


if __name__ == "__main__":
    os.environ["CUZK_BACKEND"] = "cpu"
    path, *stems = (Path(argument).absolute() for argument in sys.argv[1:])
    held = [asyncio.run(holds(ctypes.CDLL(path), circuit)) for circuit in prepare_all(stems)]
    sys.exit(not all(held))
