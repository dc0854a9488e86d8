"""The structured reference string: the powers of two secrets, α and β, in both groups.

Its file has four vectors: α's and β's in G1, and then in G2. Each is a big-endian 32-bit count, and that many
compressed points.
"""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from engine.curves import Group
from engine.errors import InputError, about_key
from engine.groth16.pairings import Point
from engine.groth16.snarkpack.vectors import G1, G2, ORDER, PAIRING, Vectors, powers
from engine.scalars import to_scalars

MOST_PROOFS = 2**14
"""Filecoin's verifier reads only as much of the SRS as this many proofs need."""
_COUNT_BYTES = 4


@dataclass(frozen=True)
class Srs:
    """An SRS file that is large enough for some number of proofs. Its points are read as they are needed."""

    path: Path
    starts: dict[Group, list[int]]

    @classmethod
    def open(cls, path: Path, proofs: int) -> "Srs":
        starts: dict[Group, list[int]] = {G1: [], G2: []}
        counts = []
        with about_key(path), path.open("rb") as file:
            for group in (G1, G1, G2, G2):
                counts.append(int.from_bytes(file.read(_COUNT_BYTES)))
                starts[group].append(file.tell())
                file.seek(counts[-1] * PAIRING.bytes_in_proof(group), os.SEEK_CUR)
            if file.tell() != os.fstat(file.fileno()).st_size or not min(counts):
                raise InputError("is not an inner-product SRS, or is cut short")
            if min(counts) < 2 * proofs:
                raise InputError(f"is for at most {min(counts) // 2:,} proofs, and there are {proofs:,}")
        return cls(path, starts)

    def powers(self, group: Group, count: int) -> list[list[Point]]:
        """The first powers of α, and those of β."""
        size, rows = PAIRING.bytes_in_proof(group), []
        with about_key(self.path), self.path.open("rb") as file:
            for start in self.starts[group]:
                file.seek(start)
                rows.append([PAIRING.decompress(group, file.read(size)) for _ in range(count)])
        return rows


def write_srs(file: BinaryIO, proofs: int = MOST_PROOFS) -> None:
    """Writes a new SRS for development. Whoever ran this could have kept its secrets, and forge with them."""
    vectors = Vectors()
    exponents = [to_scalars(powers(2 + secrets.randbelow(ORDER - 2), 2 * proofs)) for _ in range(2)]
    for group in (G1, G2):
        table = vectors.backend.tabulate_generator(group, 4 * proofs)
        for scalars in exponents:
            file.write(len(scalars).to_bytes(_COUNT_BYTES))
            points = vectors.points(group, vectors.backend.multiply_base(table, scalars))
            file.writelines(PAIRING.to_proof(group, point) for point in points)
