"""Knowing a large C1 output by its two ends.

serde writes the name of the seal first and its statement last. The Merkle paths between them take a second to
pass over, and only the prover needs them. A document in any other form is left to the parser.
"""

import re

import msgspec

from engine.filecoin.seal import SEAL_PROOFS, SealProof

_START = re.compile(rb'\{"registered_proof":"(\w{1,60})","vanilla_proofs":\{"(\w{1,60})":\[\[')
_FIELDS = (b"comm_r", b"comm_d", b"replica_id", b"seed", b"ticket")
_END = re.compile(rb"\]\]\}(%b\})" % b"".join(rb',"%b":\[[0-9,]{63,127}\]' % name for name in _FIELDS))


def seal_at_start(head: bytes) -> SealProof | None:
    """The seal of the C1 output with which these bytes begin."""
    if not (found := _START.match(head)) or not (proof := SEAL_PROOFS.get(found[1].decode())):
        return None
    return proof if found[2].decode() == proof.vanilla_key else None


def end_in(tail: bytes) -> int | None:
    """The offset at which a C1 output ends within these bytes."""
    return found.end() if (found := _END.search(tail)) else None


def without_paths(head: bytes, tail: bytes) -> bytes | None:
    """The C1 output of a file with these ends, but with no challenge in any partition."""
    if not (proof := seal_at_start(head)) or not (found := _END.search(tail)) or tail[found.end() :].strip():
        return None
    start = {"registered_proof": proof.name, "vanilla_proofs": {proof.vanilla_key: [[]] * proof.partitions}}
    return msgspec.json.encode(start).removesuffix(b"}") + found[1]
