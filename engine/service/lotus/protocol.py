"""The JSON of Lotus's worker API, as go-jsonrpc and the types of its package storiface write it."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Annotated, Any, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta, Raw, Struct, field

from engine.base64_text import lift_base64
from engine.errors import InputError

T = TypeVar("T")

WORKER_API_VERSION = 0x01_07_00
MINER_API_VERSION = 0x01_05_00
"""Each has a byte for the major, minor and patch numbers. Only the patch may differ between two peers."""
CLOSED_SESSION = UUID(int=0)
"""A worker that answers with this session is removed from the miner's scheduler."""
NAMESPACE = "Filecoin."

# A replica update has 16 vanilla proofs, and no other call has as many values.
_MOST_COMMAS = 256
_LONGEST_CID = 128
_COMMITMENT_BYTES = 32
# A CID begins with its version, codec, hash function and length, each as a varint.
_CID_PREFIXES = {
    "a replica commitment": bytes.fromhex("01 82e203 81e802 20"),
    "a data commitment": bytes.fromhex("01 81e203 9220 20"),
}

Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
ShortText = Annotated[str, Meta(max_length=128)]


class Method(StrEnum):
    """A method that starts a task. The result goes to the miner's method of that name with Return before."""

    COMMIT_2 = "SealCommit2"
    UPDATE_2 = "ProveReplicaUpdate2"


TASK_TYPES = {Method.COMMIT_2: "seal/v0/commit/2", Method.UPDATE_2: "seal/v0/provereplicaupdate/2"}


class Request(Struct):
    """A JSON-RPC request. Its parameters are a view of the body, which saves a copy."""

    id: Number | ShortText
    method: ShortText
    params: Raw = Raw(b"[]")


class SectorId(Struct, frozen=True, rename="pascal"):
    """A miner's actor number, and the number of one of its sectors."""

    miner: Number
    number: Number


class SectorRef(Struct, frozen=True, rename="pascal"):
    """A sector, with the number of its registered seal proof."""

    id: SectorId = field(name="ID")
    proof_type: Number


class CallId(Struct, frozen=True, rename="pascal"):
    """The worker's answer to a task, which it gives again with the result."""

    sector: SectorId
    id: UUID = field(name="ID")


class ErrorCode(IntEnum):
    """The codes of a CallError that cuzk uses."""

    UNKNOWN = 0
    WORKER_RESTART = 101


class CallError(Struct, frozen=True, rename="pascal"):
    """Why a task has no proof."""

    code: ErrorCode
    message: str


class Cid(Struct):
    """A content identifier, in base 32."""

    text: Annotated[str, Meta(max_length=_LONGEST_CID)] = field(name="/")


@dataclass(frozen=True)
class Commit2:
    """The parameters of SealCommit2."""

    sector: SectorRef
    c1: bytes

    method = Method.COMMIT_2


@dataclass(frozen=True)
class Update2:
    """The parameters of ProveReplicaUpdate2."""

    sector: SectorRef
    sector_key: Cid | None
    new_sealed: Cid | None
    new_unsealed: Cid | None
    vanilla_proofs: list[bytes]

    method = Method.UPDATE_2

    def commitments(self) -> dict[str, bytes]:
        """Raises an InputError if a CID is not that of its commitment."""
        return {
            "comm_r_old": _commitment("sectorKey", self.sector_key, "a replica commitment"),
            "comm_r_new": _commitment("newSealed", self.new_sealed, "a replica commitment"),
            "comm_d_new": _commitment("newUnsealed", self.new_unsealed, "a data commitment"),
        }


Task = Commit2 | Update2


def parse_call(body: bytes) -> tuple[Request, Commit2 | None]:
    """A request, with its task if that is a long SealCommit2, whose C1 output is then passed over once."""
    if lifted := lift_base64(body):
        with suppress(InputError):
            if (request := parse_request(lifted.rest)).method == NAMESPACE + Method.COMMIT_2:
                sector, c1 = decode(request.params, tuple[SectorRef, bytes])
                if c1 == lifted.stand_in:
                    return request, Commit2(sector, lifted.value)
    return parse_request(body), None


def parse_request(body: bytes) -> Request:
    # Counting comes first, since a list is built whole before its length is checked.
    if body.count(b",") > _MOST_COMMAS:
        raise InputError(f"the request has more than the limit of {_MOST_COMMAS} values")
    return decode(body, Request)


def parse_task(method: Method, params: Raw) -> Task:
    """Takes whatever Go's types can write, such as null for a nil slice. The service judges the values."""
    if method is Method.COMMIT_2:
        sector, c1 = decode(params, tuple[SectorRef, bytes | None])
        return Commit2(sector, c1 or b"")
    sector, key, sealed, unsealed, proofs = decode(
        params, tuple[SectorRef, Cid | None, Cid | None, Cid | None, list[bytes | None] | None]
    )
    return Update2(sector, key, sealed, unsealed, [proof or b"" for proof in proofs or []])


def decode(data: bytes | Raw, kind: type[T]) -> T:
    """Unlike `parse_json`, this makes no copy of the text, which can be 650 MB. No error quotes a value."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(str(error)) from None
    except UnicodeDecodeError:
        raise InputError("not JSON text in UTF-8") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def worker_info(name: str, tasks: int, memory: int, proof_types: list[int]) -> dict[str, Any]:
    """Resources under which the miner keeps `tasks` tasks here: that many cores, and one for each task.

    Lotus's own table would give each task a GPU and 150 GiB. The memory is only shown, but must not be 0,
    since `lotus-miner sealing workers` divides by it.
    """
    needs = {proof_type: {"MaxParallelism": 1} for proof_type in proof_types}
    table = dict.fromkeys(TASK_TYPES.values(), needs)
    return {"Hostname": name, "Resources": {"CPUs": tasks, "MemPhysical": memory, "Resources": table}}


def _commitment(name: str, cid: Cid | None, kind: str) -> bytes:
    if cid and cid.text.startswith("b"):
        digits = cid.text[1:]
        with suppress(ValueError):
            data = base64.b32decode(digits + "=" * (-len(digits) % 8), casefold=True)
            if data[:-_COMMITMENT_BYTES] == _CID_PREFIXES[kind]:
                return data[-_COMMITMENT_BYTES:]
    raise InputError(f"{name} is not the CID of {kind}")
