"""damocles' requests and responses: lines of JSON, as serde writes the types of the crate vc-processors."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from engine.documents import parse_json
from engine.errors import InputError
from engine.filecoin.c1 import Bytes32
from engine.filecoin.c1_ends import end_in, seal_at_start
from engine.filecoin.seal import SEAL_PROOFS, SealProof, Variant
from engine.filecoin.sectors import SECTOR_SIZES
from engine.jobs.requests import ABRIDGED_FROM_BYTES, END_BYTES
from engine.service.grpc.client import ServiceClient
from engine.service.grpc.uploads import MAX_UPLOAD_BYTES

T = TypeVar("T")

_Number = Annotated[int, Meta(ge=0)]
_Byte = Annotated[int, Meta(ge=0, le=255)]
_LEADING_ID = re.compile(rb'\s*\{\s*"id"\s*:\s*(0|[1-9][0-9]{0,19})\s*[,}]')
_LEADING_NAME = re.compile(rb'\{"registered_proof":"(\w{1,60})"')
_BEFORE_C1 = re.compile(rb'\{"id":[0-9]{1,20},"task":\{"c1out":')
_STAND_IN = b'"the C1 output"'
LONG_LINE_BYTES = ABRIDGED_FROM_BYTES
_MOST_ARRAYS = 64
# The registered proofs of an update have the names of the first version of the seal.
_UPDATE_PROOFS = {SealProof(Variant.V1, size).name: number for number, size in enumerate(SECTOR_SIZES)}


class Task(Protocol):
    """A task of one of the stages that cuzk serves."""

    stage: ClassVar[str]
    max_line_bytes: ClassVar[int]

    @classmethod
    def parse(cls, line: bytes) -> tuple[int, Self]:
        """The request's id, and its task."""

    async def submit(self, client: ServiceClient) -> str: ...

    @staticmethod
    def output(proof: bytes) -> object:
        """What the response's `output` holds."""


class _Request(Struct, Generic[T]):
    """The form of every request."""

    id: _Number
    task: T


class _Id(Struct):
    """The part of a request that an error's response needs."""

    id: _Number


class _C2(Struct):
    """damocles derives the task's `prover_id` from `miner_id`, and so does the service."""

    c1out: Raw
    sector_id: _Number
    miner_id: _Number


class _C1Name(Struct):
    """The one field of a C1 output that is read here. The service checks the rest."""

    registered_proof: str


class _SnapProve(Struct):
    """A replica update, with damocles' own spelling of `vannilla_proofs`."""

    registered_proof: str
    vannilla_proofs: list[list[_Byte]]
    comm_r_old: Bytes32
    comm_r_new: Bytes32
    comm_d_new: Bytes32


@dataclass(frozen=True)
class SealTask:
    """The second phase of a seal's commit."""

    stage: ClassVar[str] = "c2"
    max_line_bytes: ClassVar[int] = MAX_UPLOAD_BYTES

    registered_proof: int
    miner: int
    sector: int
    c1: memoryview = field(repr=False)

    @classmethod
    def parse(cls, line: bytes) -> tuple[int, Self]:
        if known := cls._by_its_ends(line):
            return known
        request = parse_json(line, _Request[_C2])
        task = request.task
        if (proof := SEAL_PROOFS.get(name := _seal_name(task.c1out))) is None:
            raise InputError(f"c1out: registered_proof {name[:60]!r} is not one of Filecoin's seals")
        return request.id, cls(proof.number, task.miner_id, task.sector_id, memoryview(task.c1out))

    @classmethod
    def _by_its_ends(cls, line: bytes) -> tuple[int, Self] | None:
        """Parses only what surrounds a long C1 output. The service parses that, and fails a malformed one."""
        if len(line) < LONG_LINE_BYTES or not (before := _BEFORE_C1.match(line)):
            return None
        start, tail_start = before.end(), len(line) - END_BYTES
        proof, within_tail = seal_at_start(line[start : start + END_BYTES]), end_in(line[tail_start:])
        if proof and within_tail:
            end = tail_start + within_tail
            with suppress(InputError):
                request = parse_json(line[:start] + _STAND_IN + line[end:], _Request[_C2])
                if bytes((task := request.task).c1out) == _STAND_IN:
                    c1 = memoryview(line)[start:end]
                    return request.id, cls(proof.number, task.miner_id, task.sector_id, c1)
        return None

    async def submit(self, client: ServiceClient) -> str:
        request_id = f"porep-{self.miner}-{self.sector}"
        return await client.submit_seal(request_id, self.registered_proof, self.miner, self.sector, self.c1)

    @staticmethod
    def output(proof: bytes) -> object:
        return {"proof": list(proof)}


@dataclass(frozen=True)
class UpdateTask:
    """The proof of a SnapDeals update."""

    stage: ClassVar[str] = "snap_prove"
    max_line_bytes: ClassVar[int] = 2**26

    registered_proof: int
    vanilla_proofs: list[bytes] = field(repr=False)
    comm_r_old: bytes
    comm_r_new: bytes
    comm_d_new: bytes

    @classmethod
    def parse(cls, line: bytes) -> tuple[int, Self]:
        if _BEFORE_C1.match(line):
            raise InputError("is a task of the stage c2, and this is `cuzk damocles snap_prove`")
        # msgspec would build millions of empty lists before it could refuse their number.
        if line.count(b"[") > _MOST_ARRAYS:
            raise InputError(f"has more than the limit of {_MOST_ARRAYS} arrays")
        request = parse_json(line, _Request[_SnapProve])
        task = request.task
        if (number := _UPDATE_PROOFS.get(task.registered_proof)) is None:
            raise InputError(
                f"registered_proof {task.registered_proof[:60]!r} is not one of Filecoin's updates"
            )
        commitments = map(bytes, (task.comm_r_old, task.comm_r_new, task.comm_d_new))
        return request.id, cls(number, [bytes(proof) for proof in task.vannilla_proofs], *commitments)

    async def submit(self, client: ServiceClient) -> str:
        # The task names no miner and no sector.
        return await client.submit_update(
            f"snap-{self.comm_r_new[:8].hex()}",
            self.registered_proof,
            self.vanilla_proofs,
            comm_r_old=self.comm_r_old,
            comm_r_new=self.comm_r_new,
            comm_d_new=self.comm_d_new,
        )

    @staticmethod
    def output(proof: bytes) -> object:
        return list(proof)


def _seal_name(c1: Raw) -> str:
    """serde writes the name first, which saves a second pass over as much as 490 MB."""
    if leading := _LEADING_NAME.match(memoryview(c1)):
        return leading[1].decode()
    try:
        # This is known to be JSON, and parse_json would make another copy of it.
        return msgspec.json.decode(c1, type=_C1Name).registered_proof
    except msgspec.ValidationError as error:
        raise InputError(f"c1out: {error}") from None


def id_of(line: bytes) -> int | None:
    """The id of a request that cannot be parsed. damocles writes it first, so a line's start is enough."""
    if leading := _LEADING_ID.match(line):
        return int(leading[1])
    with suppress(InputError):
        return parse_json(line, _Id).id
    return None


def ready_line(stage: str) -> bytes:
    return f"{stage} processor ready\n".encode()


def response_line(id: int, output: object = None, error: str | None = None) -> bytes:
    return msgspec.json.encode({"id": id, "err_msg": error, "output": output}) + b"\n"
