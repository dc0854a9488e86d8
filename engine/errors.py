"""Every error that cuzk raises, and whose fault each is. A message is one line and holds no private value."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

# These say nothing about the file that was being opened or read when they arose.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ESTALE)
_HOST_FAILURES = (*_SHORTAGES, errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.EIO)
_SHOWN_FRAMES = 4


class CuzkError(Exception):
    """The base of all errors whose message is fit to show to a user."""

    def __str__(self) -> str:
        # A file's name need not be valid UTF-8, but every log, message and stored result must be.
        return super().__str__().encode(errors="backslashreplace").decode()


class InputError(CuzkError):
    """An argument, input or key file cannot be used."""


class UnusableKeyError(InputError):
    """The job is good, but a key or another file of its circuit is missing or damaged."""


class UnsatisfiedError(InputError):
    """A witness does not satisfy its key's constraints, which only proving it could show."""


class UnknownCircuitError(InputError):
    """A new job names a circuit that the node does not have."""


class UnknownJobError(InputError):
    """An order names a job that the node does not have."""


class KeyInUseError(InputError):
    """A key cannot be evicted, because a partition holds it."""


class ProofError(CuzkError):
    """A proof is invalid, or could not be made from a usable input."""


class DeviceError(CuzkError):
    """The back end cannot run."""


class DeviceMemoryError(DeviceError):
    """An allocation failed, and the device is otherwise sound."""


class BudgetError(DeviceError):
    """A partition needs more memory than the node's whole budget."""


class HostError(CuzkError):
    """The host is short of descriptors, memory or disk space, or its storage fails."""


class UnavailableError(CuzkError):
    """A job or an order is refused for now, through no fault of its own."""


class QueueFullError(UnavailableError):
    """A job is refused because too many others are waiting."""


class WorkerLostError(CuzkError):
    """A worker process ended before it answered a call."""


class InternalError(CuzkError):
    """An exception that cuzk did not expect, which means a bug."""


class Blame(Enum):
    """Whose fault an error is, which decides what becomes of the job that met it."""

    JOB = auto()
    """The job fails."""
    HOST = auto()
    """The job is held, with its inputs, until the host is mended."""
    CUZK = auto()
    """The work is tried again, and fails only if the error keeps coming."""


def blame(error: CuzkError) -> Blame:
    if isinstance(error, UnusableKeyError | BudgetError | DeviceMemoryError | HostError):
        return Blame.HOST
    return Blame.JOB if isinstance(error, InputError) else Blame.CUZK


def as_cuzk_error(error: BaseException) -> CuzkError:
    """Turns any exception into one that may be shown. Of a group, it takes the first."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CuzkError):
        return error
    if isinstance(error, MemoryError):
        return DeviceMemoryError("the host has too little free memory")
    if isinstance(error, OSError) and error.errno in _HOST_FAILURES:
        return _host_error(error)
    if isinstance(error, ImportError) and (error.path or "").endswith(".so"):
        # The loader gives no error number when it has no memory or descriptor for a library, but only a text.
        return HostError(f"a fault of the host: {error}")
    # The exception's own message could quote a witness, so only its type and its traceback are given.
    frames = traceback.extract_tb(error.__traceback__)[::-1][:_SHOWN_FRAMES]
    places = ", from ".join(f"{Path(*Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames)
    return InternalError(f"internal error: {type(error).__name__} at {places or 'an unknown place'}")


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Says which file, partition or challenge an input error from within concerns."""
    try:
        yield
    except UnusableKeyError as error:
        raise UnusableKeyError(f"{subject}: {error}") from None
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise _host_error(error) from None
        if error.errno == errno.EIO:
            raise HostError(f"{subject}: {_host_error(error)}") from None
        raise InputError(f"{subject}: {error.strerror or error}") from None


@contextmanager
def about_key(path: object) -> Iterator[None]:
    """As `about`, for one of a circuit's own files, whose faults are never the job's."""
    try:
        with about(path):
            yield
    except InputError as error:
        raise UnusableKeyError(str(error)) from None


def _host_error(error: OSError) -> HostError:
    return HostError(f"a fault of the host: {error.strerror}")
