"""The files that the circom benchmarks prove from. Whatever a folder lacks is made there.

A circuit is named by its stem, FOLDER/NAME. `circom NAME.circom --r1cs --wasm` gives NAME.r1cs and
NAME_js/NAME.wasm, and its input is NAME.json. The circuit `squarings` needs none of these.
"""

import itertools
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

from engine.circom.generator import Generator
from engine.circom.witness import compute_witness
from engine.circom.zkey import Zkey
from engine.config import Circom, CircuitFiles
from engine.curves import BN254, SCALAR_BYTES, SCALAR_WORDS, Curve

SQUARINGS = 1_600_000
ONE_TERM = np.dtype([("count", "<u4"), ("wire", "<u4"), ("value", "<u8", SCALAR_WORDS)])


def write_container(path: Path, magic: bytes, version: int, sections: dict[int, bytes]) -> None:
    with path.open("wb") as file:
        file.write(magic + struct.pack("<II", version, len(sections)))
        for number, body in sorted(sections.items()):
            file.writelines([struct.pack("<IQ", number, len(body)), body])


def prime(value: int, size: int = SCALAR_BYTES) -> bytes:
    return struct.pack("<I", size) + value.to_bytes(size, "little")


def write_wtns(path: Path, curve: Curve, values: bytes) -> None:
    header = prime(curve.scalars.order) + struct.pack("<I", len(values) // SCALAR_BYTES)
    write_container(path, b"wtns", 2, {1: header, 2: values})


def generate_wtns(files: CircuitFiles, signals: Path, path: Path) -> None:
    key = Zkey.open(files.zkey)
    values = compute_witness(Generator.at(files.wasm), signals.read_bytes(), key.curve, key.wires, Circom())
    write_wtns(path, key.curve, values.tobytes())


def write_squarings(stem: Path) -> None:
    """A chain in which each wire is the square of the one before, so that nearly all are full-width."""
    order, wires = BN254.scalars.order, SQUARINGS + 2
    # As in circom's files, the constant comes first, then the output, then the input.
    chain = np.append(np.arange(2, wires), 1)
    rows = np.zeros((SQUARINGS, 3), ONE_TERM)
    rows["count"] = rows["value"][..., 0] = 1
    rows["wire"] = np.stack([chain[:-1], chain[:-1], chain[1:]], axis=1)
    header = prime(order) + struct.pack("<IIIIQI", wires, 1, 0, 1, wires, SQUARINGS)
    write_container(stem.with_suffix(".r1cs"), b"r1cs", 1, {1: header, 2: rows.tobytes()})
    *squares, output = itertools.accumulate(range(SQUARINGS), lambda x, _: x * x % order, initial=3)
    values = b"".join(value.to_bytes(SCALAR_BYTES, "little") for value in (1, output, *squares))
    write_wtns(stem.with_suffix(".wtns"), BN254, values)


def make_key(stem: Path) -> CircuitFiles:
    zkey, wasm = stem.with_suffix(".zkey"), Path(f"{stem}_js", f"{stem.name}.wasm")
    if not zkey.exists():
        # The key is made in a process of its own, which gives the device back when it ends.
        script = Path(__file__).with_name("circom_key.py")
        subprocess.run([sys.executable, script, stem.with_suffix(".r1cs"), zkey], check=True)
    return CircuitFiles(zkey, wasm if wasm.exists() else None)


def prepare(stem: Path) -> CircuitFiles:
    """Sees to it that NAME.zkey and NAME.wtns exist."""
    wtns = stem.with_suffix(".wtns")
    if stem.name == "squarings" and not wtns.exists():
        write_squarings(stem)
    files = make_key(stem)
    if not wtns.exists():
        generate_wtns(files, stem.with_suffix(".json"), wtns)
    return files
