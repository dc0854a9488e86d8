"""Many hosts behind one address, on Dask distributed."""

from importlib.util import find_spec

from engine.errors import InputError


def require_extra() -> None:
    """Call it before importing any module of this package."""
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise InputError("a fleet needs the cluster extra: install cuzk[cluster]")
