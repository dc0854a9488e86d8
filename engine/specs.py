"""The one interface through which the pipeline sees every kind of proof."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

import msgspec

from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness


@dataclass(frozen=True)
class Source:
    """One of a job's inputs."""

    name: str
    """For error messages."""
    buffer: bytes | memoryview = field(repr=False)

    @functools.cached_property
    def data(self) -> bytes:
        return bytes(self.buffer)


@dataclass(frozen=True)
class Encoded:
    """A job's proof as its users take it."""

    proof: bytes | dict[str, Any]
    public: list[str] | None = None
    """The public inputs, where the sender of the job does not know them."""


class Aggregation(Protocol):
    """The final stage of a job whose proofs are joined into one, which takes seconds and cannot be undone.

    It is made in one worker and may run in another, so it is small and can be pickled.
    """

    @property
    def memory(self) -> int:
        """The bytes of host memory that `make` takes."""

    def prepare(self) -> None:
        """Raises now what would stop `make`, such as a missing key, before any partition is proved."""

    def make(self, proofs: bytes) -> bytes:
        """The verified aggregate of the partitions' proofs, and of any that the job came with."""

    def verify(self, data: bytes) -> None:
        """Raises a ProofError unless this is a valid aggregate for the job."""


@dataclass(frozen=True)
class JobShape:
    """What the pipeline needs to know of a parsed job."""

    circuit: str
    partitions: int
    note: str | None
    aggregation: Aggregation | None = None
    """It takes the place of `JobSpec.encode`."""


class Task(Protocol):
    """A job whose inputs have been parsed. Its errors are InputErrors that name the input at fault."""

    @property
    def circuit_name(self) -> str: ...

    @property
    def partitions(self) -> int: ...

    @property
    def note(self) -> str | None:
        """A sentence to show with the result."""

    def public_inputs(self, partition: int) -> list[int]:
        """Derived from the job's inputs as a verifier would, and never read back from a slot."""

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        """One that satisfies the circuit, or an error that says why there is none.

        It is written over `out`, if that is given.
        """


@runtime_checkable
class Divisible(Protocol):
    """A task whose partitions each need only some of its inputs. Of any other, a fleet sends them all."""

    def excerpt(self, partition: int) -> list[bytes]:
        """Inputs from which its kind makes a task with the same witness for this one partition."""


@runtime_checkable
class Generated(Protocol):
    """A task whose witness may come from a file of the operator's, which then answers for a wrong one."""

    @property
    def generator_name(self) -> str | None:
        """That file's name, or None if the job's sender made the witness."""


class JobSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields of a job document that belong to one kind of proof.

    They are checked when a job is submitted, in `__post_init__`, which must be quick and read no input.
    """

    default_priority: ClassVar[Literal["critical", "high", "normal", "low"]] = "normal"
    """The priority of a job that gives none, however it comes."""
    has_dev_keys: ClassVar[bool] = True
    """Whether `dev` changes the keys of its proofs."""
    has_private_inputs: ClassVar[bool] = True
    """Whether its inputs are secrets. Then no plain hash of them is published, and none outlasts its job."""
    has_shape_in_inputs: ClassVar[bool] = True
    """Whether its circuit or its partitions depend on its inputs. If not, making its task reads no file."""
    has_public_file: ClassVar[bool] = False
    """Whether its public inputs are saved in a file of their own, beside the proof."""
    input_field: ClassVar[str | None] = None
    """A field whose JSON a document may give as the job's one input, in place of `inputs`."""
    input_field_type: ClassVar[Literal["object", "array"]] = "object"
    input_field_limit: ClassVar[int] = 0
    """The most bytes of that JSON that the kind's parser takes."""

    def task(self, inputs: Sequence[Source]) -> Task:
        raise NotImplementedError

    @staticmethod
    def abridged(head: bytes, tail: bytes) -> bytes | None:
        """From the two ends of a large input, a short one with the same statement, if they show it."""
        return None

    @staticmethod
    def canonical(fields: dict[str, Any]) -> dict[str, Any]:
        """The fields in one spelling, so that two jobs which differ only in spelling have one digest."""
        return fields

    @staticmethod
    def encode(proof: bytes, public_inputs: list[int]) -> Encoded:
        """Makes a job's result from its partitions' verified proofs and the first one's public inputs.

        It runs in the engine's own process, and so must be quick.
        """
        return Encoded(proof)

    @staticmethod
    def decode(file: bytes) -> bytes:
        """Undoes `encode`: gives the partitions' proofs from a result as it is saved."""
        return file
