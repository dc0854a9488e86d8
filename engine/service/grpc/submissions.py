"""From a SubmitProofRequest to a job."""

import dataclasses
from typing import Any

import msgspec

from engine.curves import SCALAR_BYTES
from engine.errors import InputError
from engine.filecoin.kinds import KINDS
from engine.filecoin.post import FIRST_WINDOW_V1_2
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize
from engine.jobs.ids import READABLE_CHARACTERS, id_for_request
from engine.jobs.messages import Priority
from engine.jobs.payload import Input, Payload, hash_inputs
from engine.jobs.requests import MAX_INPUTS, Inline, Request, default_priority
from engine.service.grpc.schema import Message, enum_name
from engine.service.grpc.wire import Detached

_ONE_INPUT = "vanilla_proof"
_KINDS = {
    "POREP_SEAL_COMMIT": "porep",
    "SNAP_DEALS_UPDATE": "snap",
    "WINDOW_POST_PARTITION": "window-post",
    "WINNING_POST": "winning-post",
}


def kind_and_name(submit: Message) -> tuple[str | None, str | None]:
    """What the log and the metrics can say of a request that has not become a job."""
    return _KINDS.get(enum_name(submit, "proof_kind") or ""), submit.request_id[:READABLE_CHARACTERS] or None


def sector_size_of(submit: Message) -> SectorSize:
    return SECTOR_SIZES[int(submit.registered_proof) % len(SECTOR_SIZES)]


def to_request(submit: Message, deadline: float | None = None) -> tuple[Request, Payload]:
    """Gives the hashed inputs too, from which the id is made. Hashing takes long, so call it on a thread."""
    if (kind := _KINDS.get(enum_name(submit, "proof_kind") or "")) is None:
        raise InputError(f"proof_kind must be one of {', '.join(_KINDS)}")
    fields = {"registered_proof": submit.registered_proof} | _fields(kind, submit)
    try:
        msgspec.convert(fields, KINDS[kind])
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    _check_sector_size(submit)
    request = Request(kind, [*_inputs(submit)], fields, None, _priority(kind, submit), deadline)
    if isinstance(submit, Detached) and (hashes := submit.hashes) and submit.vanilla_proof:
        payload = Payload(kind, fields, [Input(_ONE_INPUT, hashes.size, hashes.sha256, None, hashes.pieces)])
    else:
        payload = hash_inputs(request, None)
    return dataclasses.replace(request, id=id_for_request(submit.request_id, payload.digest())), payload


def _fields(kind: str, submit: Message) -> dict[str, Any]:
    if kind == "porep":
        # No miner has the number 0, which is what a field reads as when it is left out.
        return {"miner": submit.miner_id, "sector": submit.sector_number} if submit.miner_id else {}
    if kind == "window-post" and submit.partition_index and submit.registered_proof < FIRST_WINDOW_V1_2:
        raise InputError("partition_index must be 0 for a WindowPoSt older than V1_2")
    names = ("comm_r_old", "comm_r_new", "comm_d_new") if kind == "snap" else ("randomness",)
    for name in names:
        if (length := len(getattr(submit, name))) != SCALAR_BYTES:
            raise InputError(f"{name} must have {SCALAR_BYTES} bytes, and has {length}")
    return {name: getattr(submit, name).hex() for name in names}


def _check_sector_size(submit: Message) -> None:
    """The size may be 0, since Curio leaves it out of a proof-share SnapDeals request."""
    size = sector_size_of(submit)
    if submit.sector_size not in (0, size.bytes):
        raise InputError(
            f"sector_size is {submit.sector_size}, "
            f"but registered_proof {submit.registered_proof} is for {size.bytes} bytes"
        )


def _inputs(submit: Message) -> list[Inline]:
    one, several = submit.vanilla_proof, submit.vanilla_proofs
    if bool(one) == bool(several):
        found = "both" if one else "neither, or an empty one"
        raise InputError(f"a request has either vanilla_proof or vanilla_proofs, and this has {found}")
    if len(several) > MAX_INPUTS:
        raise InputError(f"vanilla_proofs: more than the limit of {MAX_INPUTS:,}")
    named = [Inline(data, f"vanilla_proofs[{number}]") for number, data in enumerate(several)]
    return named or [Inline(one, _ONE_INPUT)]


def _priority(kind: str, submit: Message) -> Priority:
    if not submit.priority:
        return default_priority(kind)
    if (name := enum_name(submit, "priority")) is None:
        raise InputError(f"there is no priority {submit.priority}")
    return Priority[name]
