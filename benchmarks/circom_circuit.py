"""A circuit as the circom benchmarks hold it, with the ways to prove it and to check a peer's proof."""

import os
import sys
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from circom_files import prepare
from msgspec.structs import replace

import cuzk
from engine.circom.documents import verification_key_document
from engine.circom.wtns import read_wtns
from engine.circom.zkey import Zkey
from engine.config import CircuitFiles
from engine.scalars import to_integers

Sample = tuple[float, dict[str, float]]
"""The seconds that a caller waited, and its job's timings."""


@dataclass(frozen=True)
class Circuit:
    """A circuit's files, and the public signals that each of its proofs must come with."""

    stem: Path
    files: CircuitFiles
    public: list[str]

    @classmethod
    def prepared(cls, stem: Path) -> "Circuit":
        key = Zkey.open((files := prepare(stem)).zkey)
        values = read_wtns(stem.with_suffix(".wtns").read_bytes(), key.curve, key.wires)
        return cls(stem, files, [str(value) for value in to_integers(values[1 : key.inputs])])

    @property
    def name(self) -> str:
        return self.stem.name

    @property
    def wtns(self) -> Path:
        return self.stem.with_suffix(".wtns")

    def check(self, public: list[str] | None) -> None:
        if public != self.public:
            sys.exit(f"{self.name}: the public signals are not those of its witness")

    async def prove_on(self, engine: cuzk.Engine) -> Sample:
        """Proves afresh, from the .wtns file to the verified proof."""
        job = cuzk.Request("circom", [self.wtns], {"circuit": self.name}, id=f"job-{time.time_ns()}")
        start = time.perf_counter()
        report = await cuzk.prove_on(engine, job)
        self.check(report.public)
        return time.perf_counter() - start, report.timings

    def accepts(self, proof: dict[str, Any] | bytes) -> bool:
        key = verification_key_document(Zkey.open(self.files.zkey).verifying_key())
        try:
            cuzk.verify_circom(key, self.public, proof)
        except (cuzk.ProofError, cuzk.InputError):
            return False
        return True


def prepare_all(stems: list[Path]) -> list[Circuit]:
    with ProcessPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        return list(pool.map(Circuit.prepared, stems))


@asynccontextmanager
async def resident(circuits: list[Circuit]) -> AsyncIterator[cuzk.Engine]:
    """An engine in this process, with the circuits' keys loaded."""
    files = {circuit.name: circuit.files for circuit in circuits}
    async with cuzk.open_engine(replace(cuzk.load_settings(), circuits=files, preload=list(files))) as engine:
        await engine.ready()
        print("Proved on", *(device.name for device in engine.status().devices), flush=True)
        yield engine
