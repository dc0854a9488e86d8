"""The JSON that seal_commit_phase1 gives, bare or in lotus-bench's wrapper."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, defstruct, structs

from engine.base64_text import lift_base64
from engine.documents import parse_json
from engine.errors import InputError, about
from engine.filecoin.seal import SEAL_PROOFS

_CIRCOM_HINT = ". A circom input goes with --zkey and --wasm, or as the `signals` of a job document"

Bytes32 = Annotated[list[Annotated[int, Meta(ge=0, le=255)]], Meta(min_length=32, max_length=32)]


class Level(Struct):
    """One level of a Merkle path: the node's siblings, and its index among them."""

    hashes: list[Bytes32]
    index: int


class Levels(Struct):
    """The levels of a Merkle path, from the leaf up."""

    path: list[Level]


class _Proof(Struct):
    """The two ends of a Merkle path."""

    root: Bytes32
    leaf: Bytes32


class _Single(_Proof):
    """A Merkle proof in a tree that has only a base tree."""

    path: Levels

    @property
    def levels(self) -> list[Level]:
        return self.path.path


class _Sub(_Proof):
    """A Merkle proof in a tree that has a sub level above its base trees."""

    base_proof: Levels
    sub_proof: Levels

    @property
    def levels(self) -> list[Level]:
        return self.base_proof.path + self.sub_proof.path


class _Top(_Sub):
    """A Merkle proof in a tree that has a top level above its sub level."""

    top_proof: Levels

    @property
    def levels(self) -> list[Level]:
        return super().levels + self.top_proof.path


Inclusion = _Single | _Sub | _Top


class _Variants(Struct, rename="pascal"):
    """Rust's enum of the three forms of Merkle proof. Exactly one of them should be present."""

    single: _Single | None = None
    sub: _Sub | None = None
    top: _Top | None = None


class MerkleProof(Struct):
    """A Merkle proof in any of its three forms."""

    data: _Variants

    def inclusion(self) -> Inclusion:
        given = [variant for variant in (self.data.single, self.data.sub, self.data.top) if variant]
        if len(given) != 1:
            raise InputError("needs exactly one of Single, Sub and Top")
        return given[0]


class Column(Struct):
    """One node's labels, a row for each layer."""

    index: int
    rows: list[Bytes32]


class ColumnProof(Struct):
    """A column, with the proof that its hash is a leaf of tree C."""

    column: Column
    inclusion_proof: MerkleProof


class ColumnProofs(Struct):
    """The columns of a challenged node (`c_x`), and of its parents."""

    c_x: ColumnProof
    drg_parents: list[ColumnProof]
    exp_parents: list[ColumnProof]


class Labeling(Struct):
    """The parents' labels from which a node's label in one layer is hashed."""

    parents: list[Bytes32]
    layer_index: int
    node: int


class Challenge(Struct):
    """The vanilla proof for one challenged node."""

    comm_d_proofs: MerkleProof
    comm_r_last_proof: MerkleProof
    replica_column_proofs: ColumnProofs
    labeling_proofs: list[Labeling]
    encoding_proof: Labeling


class C1(Struct):
    """The output of seal_commit_phase1: a sector's statement, and its vanilla proofs."""

    registered_proof: str
    vanilla_proofs: dict[str, list[list[Raw]]]
    """The proofs by partition and challenge. Each `Challenge` is parsed when its partition is proved."""
    comm_r: Bytes32
    comm_d: Bytes32
    replica_id: Bytes32
    seed: Bytes32
    ticket: Bytes32


def _at_most(count: int, item: Any) -> Any:
    """A type for a JSON array of up to `count` items, which is refused as soon as it has one more.

    msgspec would build a list whole before it checked the length, and so could run out of memory.
    """
    fields = [(f"item{number}", item, None) for number in range(count)]
    return defstruct("Array", fields, array_like=True, forbid_unknown_fields=True)


def _items(array: Struct) -> list[Any]:
    return [item for item in structs.astuple(array) if item is not None]


_Partitions: Any = _at_most(256, _at_most(64, Raw))
_VanillaKey: Any = Literal[tuple(SEAL_PROOFS)]


class _WrapperOrC1(Struct, rename={"phase1_out": "Phase1Out", "sector_size": "SectorSize"}):
    """The wrapper's fields and a C1's together, so that a large file is scanned once to tell which it is."""

    phase1_out: bytes | None = None
    sector_size: int | None = None
    registered_proof: str | None = None
    vanilla_proofs: dict[_VanillaKey, _Partitions] | None = None
    comm_r: Bytes32 | None = None
    comm_d: Bytes32 | None = None
    replica_id: Bytes32 | None = None
    seed: Bytes32 | None = None
    ticket: Bytes32 | None = None


class _WithLimbs(Struct):
    """The one field by which an old form of C1 output is recognised."""

    replica_id: tuple[int, int, int, int]


def parse_c1(data: bytes) -> tuple[C1, int | None]:
    """The C1 output, and the sector size if a wrapper gives one."""
    document = _long_wrapper(data) or _parse_fields(data)
    if document.phase1_out is None:
        return _complete(document), None
    with about("Phase1Out"):
        return _complete(_parse_fields(document.phase1_out)), document.sector_size


def _long_wrapper(data: bytes) -> _WrapperOrC1 | None:
    if lifted := lift_base64(data):
        with suppress(InputError):
            if (document := parse_json(lifted.rest, _WrapperOrC1)).phase1_out == lifted.stand_in:
                return structs.replace(document, phase1_out=lifted.value)
    return None


def _parse_fields(data: bytes) -> _WrapperOrC1:
    try:
        return parse_json(data, _WrapperOrC1)
    except InputError as error:
        if "$.replica_id" in str(error) and _has_limbs(data):
            raise InputError(
                "a C1 output of filecoin-proofs-api 8, which wrote a Poseidon hash as four 64-bit numbers. "
                "Make it again with a later release"
            ) from None
        raise


def _has_limbs(data: bytes) -> bool:
    with suppress(InputError):
        return bool(parse_json(data, _WithLimbs))
    return False


def _complete(document: _WrapperOrC1) -> C1:
    fields = {name: getattr(document, name) for name in C1.__struct_fields__}
    for name, value in fields.items():
        if value is None:
            # A file with none of the fields is most likely meant for circom.
            hint = "" if any(each is not None for each in fields.values()) else _CIRCOM_HINT
            raise InputError(f"neither a job document nor a C1 output: missing required field `{name}`{hint}")
    given = fields["vanilla_proofs"]
    fields["vanilla_proofs"] = {key: [_items(partition) for partition in _items(given[key])] for key in given}
    return C1(**fields)
