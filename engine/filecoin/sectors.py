"""Filecoin's five sector sizes, and the constants of each."""

from dataclasses import dataclass

NODE_BYTES = 32


@dataclass(frozen=True)
class SectorSize:
    """One sector size, with the shape of its trees and the counts that its proofs use."""

    name: str
    """The size as circuit names spell it, such as "32g"."""
    label: str
    """The size as the names of registered proofs spell it, such as "32GiB"."""
    depth: int
    """A sector has 2^depth nodes."""
    shape: str
    """The base, sub and top arities of its Poseidon trees, as in the names of parameter files."""
    layers: int
    challenges: int
    """How many challenges each partition of a PoRep has."""
    partitions: int
    """How many partitions an interactive PoRep has."""
    non_interactive_partitions: int
    window_sectors: int
    """How many sectors each partition of a WindowPoSt proves."""

    @property
    def with_article(self) -> str:
        """The label as a message needs it, such as "a 2KiB" or "an 8MiB"."""
        return f"{'an' if self.label.startswith('8') else 'a'} {self.label}"

    @property
    def nodes(self) -> int:
        return 1 << self.depth

    @property
    def bytes(self) -> int:
        return self.nodes * NODE_BYTES

    @property
    def data_arities(self) -> list[int]:
        """The arity of each level of tree D, from the leaves up."""
        return [2] * self.depth

    @property
    def arities(self) -> list[int]:
        """The arity of each level of trees C and R, from the leaves up."""
        return [8] * (self.depth // 3) + [2] * (self.depth % 3)

    @property
    def parts(self) -> list[list[int]]:
        """`arities` as a vanilla proof divides them: the base tree's, then any sub and top level."""
        upper = [[int(arity)] for arity in self.shape.split("-")[1:] if arity != "0"]
        return [self.arities[: len(self.arities) - len(upper)], *upper]


# The sizes are in the order of their registered proof numbers.
SECTOR_SIZES = (
    # The columns are name, label, depth, shape, layers, challenges, both partition counts and window_sectors.
    SectorSize("2k", "2KiB", 6, "8-0-0", 2, 2, 1, 13, 2),
    SectorSize("8m", "8MiB", 18, "8-0-0", 2, 2, 1, 13, 2),
    SectorSize("512m", "512MiB", 24, "8-0-0", 2, 2, 1, 13, 2),
    SectorSize("32g", "32GiB", 30, "8-8-0", 11, 18, 10, 126, 2349),
    SectorSize("64g", "64GiB", 31, "8-8-2", 11, 18, 10, 126, 2300),
)
