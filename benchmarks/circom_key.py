"""Makes a .zkey from a circuit's .r1cs with cuzk's own setup, in seconds where a ceremony takes hours.

    python benchmarks/circom_key.py CIRCUIT.r1cs KEY.zkey

One party knows its secrets, so the key is for measurements only. snarkjs proves and verifies with it.
"""

import struct
import sys
from pathlib import Path

import numpy as np
from circom_files import prime, write_container

from engine.backends.choice import open_backend
from engine.backends.native import host_kernel
from engine.circom.container import Container, map_file
from engine.circom.rows import RECORD, to_circuit
from engine.circom.zkey import SECTIONS, snarkjs_curve, zkey_layout
from engine.config import BackendName
from engine.curves import CURVES
from engine.groth16.setup import NewKey
from engine.r1cs.circuit import C
from engine.r1cs.wires import to_places
from engine.scalars import to_scalars

TERM_WORDS = 9


def read_r1cs(path):
    """The curve, the terms with the rows that snarkjs adds for the inputs, and the counts."""
    file = Container(map_file(path), "r1cs")
    header, words = file.section(1, "header"), file.section(2, "constraints").data.cast("I")
    order = header.prime()
    curve = snarkjs_curve(next(curve for curve in CURVES if curve.scalars.order == order))
    wires, inputs = header.number(), 1 + header.number() + header.number()
    header.take(12)
    rows, at, heads = header.number(), 0, []
    for _ in range(3 * rows):
        heads.append(at)
        at += 1 + TERM_WORDS * words[at]
    words = np.asarray(words)
    sides, terms = (
        np.repeat(np.arange(3 * rows), words[heads]),
        np.delete(words, heads).reshape(-1, TERM_WORDS),
    )
    records = np.zeros(len(terms) + inputs, RECORD)
    records["matrix"][: len(terms)] = sides % 3
    records["row"] = np.concatenate([sides // 3, rows + np.arange(inputs)])
    records["wire"] = np.concatenate([terms[:, 0], np.arange(inputs)])
    values = np.concatenate([terms[:, 1:].copy().view(np.uint64), to_scalars([1] * inputs)])
    weights = to_scalars([pow(2, 3 * 256, order), 0])
    host_kernel("combine", curve.scalars.type)(len(values), values, values, values, weights)
    records["value"] = values
    return curve, records, 1 << (rows + inputs - 1).bit_length(), inputs, wires


def write_key(r1cs, path):
    curve, records, domain, inputs, wires = read_r1cs(r1cs)
    circuit = to_circuit(curve.scalars, records, domain, inputs, wires, matrices=3)
    backend = open_backend(BackendName.AUTO, curve)
    key, g1, g2 = NewKey(backend, zkey_layout(circuit)), curve.g1, curve.g2
    vk = key.verifying_key

    def stored(group, point):
        out = backend.points(group, 1)
        backend.decode_points(group, np.frombuffer(vk.pairing.encode(group, point), np.uint8), out)
        return backend.get(out).tobytes()

    def points(query):
        made = backend.points(query.group, query.count)
        key.reader(backend, query.name)(0, made)
        if query.name in ("h", "l"):
            return backend.get(made).tobytes()
        of_every_wire = np.zeros((wires, query.group.point_words), np.uint64)
        of_every_wire[to_places(query.members)] = backend.get(made)
        return of_every_wire.tobytes()

    fixed = [vk.alpha_g1, vk.beta_g1, vk.beta_g2, vk.gamma_g2, vk.delta_g1, vk.delta_g2]
    header = [prime(curve.modulus, g1.point_bytes // 2), prime(curve.scalars.order)]
    header += [struct.pack("<III", wires, inputs - 1, domain), *map(stored, (g1, g1, g2, g2, g1, g2), fixed)]
    kept = records[records["matrix"] != C]
    sections = {
        1: struct.pack("<I", 1),
        2: b"".join(header),
        3: b"".join(stored(g1, point) for point in vk.inputs),
        4: struct.pack("<I", len(kept)) + kept.tobytes(),
        **{SECTIONS[name][0]: points(query) for name, query in key.layout.queries.items()},
        # No hash of the circuit, and no contributions.
        10: bytes(68),
    }
    write_container(path, b"zkey", 1, sections)
    print(f"{path}: {records['row'].max() + 1 - inputs:,} constraints, {wires:,} signals")


if __name__ == "__main__":
    write_key(*map(Path, sys.argv[1:]))
