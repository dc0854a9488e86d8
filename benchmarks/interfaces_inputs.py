"""The jobs that interfaces.py sends, which are made in other processes while the service starts."""

import asyncio
import importlib
import json
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import AsyncResult, Pool
from pathlib import Path
from random import Random

import msgspec

from engine.cores import usable_cores
from engine.filecoin.circuits import load_circuit
from engine.filecoin.samples import sample
from engine.filecoin.samples.porep import MINER, c1_output
from engine.filecoin.seal import SealProof, Variant
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize
from engine.jobs.requests import Inline, Request, read_request

CIRCOM = Path(__file__).absolute().parents[1] / "examples/circom"
KINDS = ("porep", "aggregate", "ni-porep", "snap", "wpost", "winning", "circom")
SEALS = {"porep": Variant.V1_1, "ni-porep": Variant.NON_INTERACTIVE}


@dataclass(frozen=True)
class Case:
    """One job, as the file that `cuzk prove` takes."""

    kind: str
    size: SectorSize
    sector: int
    file: Path

    @property
    def seal_proof(self) -> int:
        return SealProof(SEALS.get(self.kind, Variant.V1_1), self.size).number

    def request(self) -> Request:
        if self.kind not in SEALS:
            return read_request(self.file)
        return Request("porep", [self.file], {"miner": MINER, "sector": self.sector})

    def inputs(self) -> list[bytes]:
        items = self.request().inputs
        return [item.base64 if isinstance(item, Inline) else item.read_bytes() for item in items]


class _Statement(msgspec.Struct):
    """The fields of a C1 output that an aggregate job repeats."""

    ticket: list[int]
    seed: list[int]
    comm_d: list[int]
    comm_r: list[int]


def needs_stand_ins(size: SectorSize) -> bool:
    return size != SECTOR_SIZES[0]


def circuit_of(kind: str, size: SectorSize) -> str:
    family = "porep" if kind in ("aggregate", "ni-porep") else kind
    return "solvent" if kind == "circom" else f"{family}-{size.name}"


def _compile(circuit: str) -> None:
    load_circuit(circuit)


def _write(case: Case, seed: int) -> None:
    if needs_stand_ins(case.size):
        importlib.import_module("interfaces_stand_ins")
    if case.kind in SEALS:
        proof, rng = SealProof(SEALS[case.kind], case.size), Random(f"{case.kind} {seed} {case.sector}")
        content = c1_output(proof, case.sector, rng, has_data=True, is_whole=not needs_stand_ins(case.size))
    elif case.kind == "circom":
        signals = json.loads((CIRCOM / "input.json").read_text()) | {"account": seed}
        content = msgspec.json.encode({"kind": "circom", "circuit": "solvent", "signals": signals})
    else:
        content = sample(circuit_of(case.kind, case.size), seed + case.sector)
    case.file.write_bytes(content)


class Inputs:
    """Hands out each kind's samples in turn."""

    def __init__(self, folder: Path, size: SectorSize, seed: int, pool: Pool) -> None:
        self._folder, self._size, self._seed, self._pool = folder, size, seed, pool
        self._ordered: dict[str, list[tuple[Case, AsyncResult[None]]]] = {}
        self.proofs: dict[Case, bytes] = {}
        """Each job that has been proved, with its latest proof."""

    def compile_circuits(self, kinds: list[str]) -> None:
        """This fills the cache while the service starts, which would otherwise compile them in turn."""
        for circuit in dict.fromkeys(circuit_of(kind, self._size) for kind in kinds if kind != "circom"):
            self._pool.apply_async(_compile, (circuit,))

    def order(self, kind: str, calls: int) -> None:
        """The adapters name a job by its content, so each call that may pass through one gets its own."""
        is_shared = kind not in ("porep", "ni-porep", "snap") or (
            kind == "ni-porep" and needs_stand_ins(self._size)
        )
        sectors = range(2, 3 if is_shared else 2 + calls)
        cases = [Case(kind, self._size, n, self._folder / f"{kind}-{n}.json") for n in sectors]
        self._ordered[kind] = [(case, self._pool.apply_async(_write, (case, self._seed))) for case in cases]

    async def next(self, kind: str) -> Case:
        if kind == "aggregate":
            return await asyncio.to_thread(self._aggregate)
        await self.made(kind)
        (waiting := self._ordered[kind]).append(waiting.pop(0))
        return waiting[-1][0]

    async def made(self, kind: str) -> None:
        for _, work in self._ordered.get(kind, []):
            while not work.ready():
                await asyncio.sleep(0.05)
            work.get()

    def proved(self, kind: str) -> list[Case]:
        return [case for case in self.proofs if case.kind == kind]

    def _aggregate(self) -> Case:
        """It joins the interactive seals that this run has proved."""
        case = Case("aggregate", self._size, 0, self._folder / "aggregate.json")
        if not case.file.exists():
            sectors = [
                msgspec.structs.asdict(msgspec.json.decode(seal.file.read_bytes(), type=_Statement))
                | {"sector": seal.sector, "proof": self.proofs[seal]}
                for seal in self.proved("porep")
            ]
            fields = {"registered_proof": case.seal_proof, "miner": MINER, "sectors": sectors}
            case.file.write_bytes(msgspec.json.encode({"kind": "aggregate", **fields}))
        return case


@contextmanager
def open_inputs(folder: Path, size: SectorSize, seed: int) -> Iterator[Inputs]:
    """The makers have the lowest priority, since some still work while the first rows are timed."""
    with multiprocessing.get_context("spawn").Pool(max(usable_cores() // 2, 1), os.nice, (19,)) as pool:
        yield Inputs(folder, size, seed, pool)
