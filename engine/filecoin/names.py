"""What every process must know of Filecoin's circuits, without the slow import of their gadgets."""

import difflib
from collections.abc import Sequence

from engine.cache import hash_sources
from engine.filecoin.sectors import SECTOR_SIZES

CIRCUIT_NAMES = {
    f"{prefix}-{size.name}": (prefix, size)
    for prefix in ("porep", "winning", "wpost", "snap")
    for size in SECTOR_SIZES
}
SOURCES = hash_sources("curves.py", "scalars.py", "r1cs/**/*.py", "filecoin/*.py")
"""The code that describes the circuits, as it was when this process started."""


def unknown_circuit(name: str, known: Sequence[str]) -> str:
    """The message for a name that is none of those known."""
    nearest = "".join(f" Did you mean {n}?" for n in difflib.get_close_matches(name.lower(), known, n=1))
    return f"no circuit is called {name[:60]!r}.{nearest} There are {', '.join(known)}"
