"""The circom fixtures, which tests/data/circom/make makes, and snarkjs."""

import json
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from engine.circom.job import CircomTask, Registered
from engine.config import Circom, CircuitFiles
from engine.specs import Source
from engine.workers.classes import WorkerClasses
from engine.workers.device import DeviceWorker
from support.fakes import Stage
from support.paths import DATA, ROOT
from support.tasks import flip

FIXTURES = DATA / "circom"
INPUT = ROOT / "examples" / "circom" / "input.json"
SIGNALS = json.loads(INPUT.read_text())
PUBLIC = ["9", "13905001134553859943", "1000"]
SEGMENT_SIGNALS = {"ends": [{"x": 271828, "y": 1}, {"x": 271831, "y": 5}], "steps": 3}


@dataclass(frozen=True)
class Fixture:
    folder: Path
    name: str

    @property
    def zkey(self):
        return self.folder / f"{self.name}.zkey"

    @property
    def wasm(self):
        return self.folder / f"{self.name}.wasm"

    @property
    def vk(self):
        return self.folder / "verification_key.json"

    def registered(self, zkey=None, wasm=None, **limits):
        return Registered.of(self.name, CircuitFiles(zkey or self.zkey, wasm or self.wasm), Circom(**limits))

    def task(self, given, **options):
        data = given if isinstance(given, bytes) else json.dumps(given).encode()
        return CircomTask(self.registered(**options), [Source("input", data)])

    def wtns(self, signals=SIGNALS):
        """Our own witness, as a file."""
        task = self.task(signals)
        circuit = task.registered.circuit()
        header = struct.pack("<I32sI", 32, circuit.field.order.to_bytes(32, "little"), circuit.wires)
        return join(b"wtns", {1: header, 2: task.witness(circuit, 0).numbers.tobytes()}, version=2)


BN128, BLS12381 = Fixture(INPUT.parent, "solvent"), Fixture(FIXTURES / "bls12381", "solvent")
SEGMENT = Fixture(FIXTURES / "segment", "segment")
each_curve = pytest.mark.parametrize("fixture", [BN128, BLS12381], ids=["bn128", "bls12381"])


class SpoilingWorker(DeviceWorker):
    def prove(self, order):
        sums, spans = super().prove(order)
        if not Stage().get("spoiled"):
            Stage().set("spoiled")
            sums["h"] = sums["l"]
        return sums, spans


SPOILS_ONCE = WorkerClasses(device=SpoilingWorker)


def split(data):
    """A container's sections, by number."""
    sections, at = {}, 12
    while at < len(data):
        number, size = struct.unpack_from("<IQ", data, at)
        sections[number], at = data[at + 12 : at + 12 + size], at + 12 + size
    return sections


def join(magic, sections, version=1):
    parts = [struct.pack("<IQ", number, len(body)) + body for number, body in sections.items()]
    return magic + struct.pack("<II", version, len(parts)) + b"".join(parts)


def zkey_with_a_bit_flipped(section, offset):
    sections = split(BN128.zkey.read_bytes())
    sections[section] = flip(sections[section], offset)
    return join(b"zkey", sections)


def zkey_with_other_constraints():
    """The example's key with one coefficient changed, so that its counts still fit the example's .wasm."""
    return zkey_with_a_bit_flipped(4, 16)


def _tool(name, *arguments, cwd=None):
    program = ROOT / "tests" / "circom" / "tools" / "node_modules" / ".bin" / name
    if not program.exists():
        pytest.skip(f"needs {name}: npm install --prefix tests/circom/tools")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, cwd=cwd)


def snarkjs(*arguments):
    return _tool("snarkjs", *arguments)


def compiled(source, folder, *options):
    """The circuit's .wasm."""
    (folder / "own.circom").write_text(source)
    result = _tool("circom2", "own.circom", "--wasm", *options, cwd=folder)
    assert result.returncode == 0, result
    return folder / "own_js" / "own.wasm"


def snarkjs_accepts(vk, public, proof):
    result = snarkjs("groth16", "verify", vk, public, proof)
    assert ("OK!" in result.stdout) == (result.returncode == 0), result
    return result.returncode == 0
