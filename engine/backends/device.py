"""Where a back end's arrays live, and the order in which its work runs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from engine import clock

T = TypeVar("T")
Array = Any
"""A contiguous array in a device's memory."""
SMALL_ARRAY = 2**20
"""Arrays of fewer bytes stay out of a reserved block, where one that outlived the rest would split a gap."""


@dataclass(frozen=True)
class CardMemory:
    """A card's memory in bytes, as its driver and this process see it."""

    total: int
    free: int
    pooled: int
    """What this process holds for arrays, in use or kept for the next."""


class Device(Protocol):
    """Where a back end keeps its arrays and runs its work: a card, or the host itself."""

    name: str
    uuid: str | None
    arrays: Any
    """A module with NumPy's interface."""
    copied_bytes: int
    """How much has crossed the bus so far, in both directions."""

    @property
    def is_recording(self) -> bool:
        """Whether this thread is within the `work` of `replayed`."""

    def put(self, host: NDArray[Any]) -> Array: ...

    def get(self, array: Array) -> NDArray[Any]: ...

    def copy_in(self, array: Array, host: NDArray[Any]) -> None:
        """Copies the bytes. A pinned `host` must stay as it is until `wait`."""

    def copy_out(self, host: NDArray[Any], array: Array) -> None: ...

    def copy_within(self, out: Array, array: Array) -> None: ...

    def pinned(self, host: NDArray[Any]) -> AbstractContextManager[None]: ...

    def stream(self, name: str, urgency: int = 0) -> AbstractContextManager[None]:
        """Puts this thread's work on a stream of its own. Of waiting kernels, the more urgent go first."""

    def replayed(self, owner: object, work: Callable[..., T], *inputs: Array) -> AbstractContextManager[T]:
        """Queues what `work(*inputs)` queues, and gives its result, whose arrays are valid within the block.

        A card calls `work` once for each owner and stream, and after that launches its recording with the
        new inputs. So `work` must always queue the same, and must not wait for the device.
        """

    def wait(self) -> None:
        """Blocks until all the work on this thread's stream is done."""

    def stalled_checks(self) -> int:
        """Counts the consecutive calls of this method at which a stream had work and had finished none."""

    def mark(self) -> object:
        """Gives a token for the moment at which this thread's stream finishes the work queued so far."""

    def times(self, marks: Sequence[Any]) -> list[float]:
        """Waits for the marks, and gives their moments by the host's clock."""

    def memory(self) -> CardMemory | None:
        """None where the device's memory is the host's."""

    def lasting(self) -> AbstractContextManager[None]:
        """Allocates arrays that outlive a proof from their own pool, so that they split no reused block."""

    def reserve(self, size: int) -> None:
        """Keeps one block ready, from which this stream's next arrays are cut.

        Arrays that come and go within one block leave no gaps behind, as they would among many blocks.
        """

    def limit_memory(self, size: int) -> None: ...

    def release_memory(self) -> None:
        """Returns to the driver the freed blocks that the pools keep for reuse, and those of recordings."""

    def named_errors(self) -> AbstractContextManager[None]:
        """Turns the device's own exceptions into DeviceError."""


class Host:
    """The host as a device: calls return when their work is done, and nothing needs copying."""

    uuid: str | None = None
    arrays: Any = np
    copied_bytes = 0
    is_recording = False

    def __init__(self, name: str) -> None:
        self.name = name

    def put(self, host: NDArray[Any]) -> Array:
        return host

    def get(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def copy_in(self, array: Array, host: NDArray[Any]) -> None:
        np.copyto(as_bytes(array), as_bytes(host))

    def copy_out(self, host: NDArray[Any], array: Array) -> None:
        self.copy_in(host, array)

    def copy_within(self, out: Array, array: Array) -> None:
        self.copy_in(out, array)

    def pinned(self, host: NDArray[Any]) -> AbstractContextManager[None]:
        return nullcontext()

    def stream(self, name: str, urgency: int = 0) -> AbstractContextManager[None]:
        return nullcontext()

    def replayed(self, owner: object, work: Callable[..., T], *inputs: Array) -> AbstractContextManager[T]:
        return nullcontext(work(*inputs))

    def wait(self) -> None:
        pass

    def stalled_checks(self) -> int:
        return 0

    def mark(self) -> object:
        return clock.now()

    def times(self, marks: Sequence[Any]) -> list[float]:
        return list(marks)

    def memory(self) -> CardMemory | None:
        return None

    def lasting(self) -> AbstractContextManager[None]:
        return nullcontext()

    def reserve(self, size: int) -> None:
        pass

    def limit_memory(self, size: int) -> None:
        pass

    def release_memory(self) -> None:
        pass

    def named_errors(self) -> AbstractContextManager[None]:
        return nullcontext()


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
