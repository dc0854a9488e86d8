"""Preparing a key and proving by differences, on every back end."""

import copy
import dataclasses
import os

import numpy as np
import pytest
from support.circuits import FIELD, R, small_circuit, small_witness

from engine.errors import DeviceError, ProofError, UnusableKeyError
from engine.filecoin.key_files import open_proving_key, params_layout, write_parameters
from engine.groth16.assemble import assemble
from engine.groth16.passes import DamagedWorkError
from engine.groth16.plan import Plan, footprint
from engine.groth16.prepare import PREPARING, prepare_from_points, working_bytes
from engine.groth16.prepared_file import MAGIC, Offsets, open_prepared
from engine.groth16.prove import BatchItem, Prover
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify
from engine.r1cs.builder import PUBLIC, Builder, block
from engine.r1cs.wires import ONE, negate
from engine.r1cs.witness import solve
from engine.scalars import to_integers, to_scalars

BASE = 0b0110
CASES = [(16, True, 4), (17, True, 16), (32, False, 64), (100, True, 16)]
"""Rows, whether there is a base, and the size of a tile. Domains of 16 and 32 rows have no padding."""


@block
def _mix(t, bits, number):
    """Rows of bits and of numbers, with small, negative and full-width coefficients."""
    for bit in bits:
        t.constrain([(1, negate(bit))], [(1, bit)], [])
    both, product = t.new_bit(), t.new_number()
    t.define(both, [(1, bits[0])], [(1, bits[1])], [(1, both)])
    t.define(
        product, [(3**150, number), (-2, both), (2**200, bits[0])], [(1, number), (5, ONE)], [(1, product)]
    )
    return product


@block
def _expose(t, number, public):
    t.constrain([(1, number)], [(1, ONE)], [(1, public)])


def tiny_circuit(rows):
    """Three instances of one template. One wire is in no row, so its point of l is the identity."""
    c = Builder(FIELD, inputs=2)
    bits, number, public = c.bits("bits", 4), c.number("start"), c.public()
    c.number("unused")
    for first in range(3):
        number = _mix(c, bits[first : first + 2], number)
    c.watch("result", number)
    for _ in range(rows - 14):
        _expose(c, number, public)
    return c.finish()


def tiny_witness(circuit, secret):
    bits = {"bits": [secret >> i & 1 for i in range(4)]}
    given = {"start": to_scalars([secret**90 % R]), "unused": to_scalars([secret]), PUBLIC: to_scalars([0])}
    given[PUBLIC] = solve(circuit, bits, given).numbers[circuit.watched["result"]]
    return solve(circuit, bits, given), to_integers(given[PUBLIC])


def make_keys(backend, circuit, path):
    """A plain key as its file gives it, and the same with its secrets."""
    with path.open("wb") as file:
        secret = write_parameters(backend, circuit, file)
    return open_proving_key(path, circuit), secret


def prepare(backend, plain, base, path, tile_points=16, progress=lambda *_: None):
    backend = copy.copy(backend)
    backend.tile_points = tile_points
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT)
    try:
        prepare_from_points(backend, plain, base, descriptor, progress)
    finally:
        os.close(descriptor)
    return open_prepared(path, plain)


def encoded(backend, key, name):
    query = key.layout.queries[name]
    points = backend.points(query.group, query.count)
    key.reader(backend, name)(0, points)
    return backend.encode_points(query.group, points).tobytes()


def assert_proves(backend, key, witness, inputs):
    prover = Prover(backend, key)
    verify(key.verifying_key, inputs, assemble(key.verifying_key, prover.sums(prover.upload(witness))))


def assert_same_from_points_and_secrets(backend, cpu, circuit, base, tile_points, folder):
    plain, secret = make_keys(cpu, circuit, folder / "key")
    from_points, from_secrets = (
        prepare(backend, plain, base, folder / "prepared", tile_points),
        secret.prepared(base),
    )
    offsets = Offsets.of(from_points.layout)
    stored = from_points.file.path.read_bytes()[offsets.h : offsets.checksums]
    assert stored == encoded(cpu, from_secrets, "h") + encoded(cpu, from_secrets, "l")
    assert (base and from_points.base.sums) == (base and from_secrets.base.sums)
    return from_points


@pytest.mark.parametrize(
    ("backend", "rows", "has_base", "tile_points"),
    [
        *((name, *case) for name in ("cpu", "gpu") for case in CASES),
        pytest.param("emulated", *CASES[0], marks=pytest.mark.heavy),
    ],
    indirect=["backend"],
)
def test_points_and_secrets_give_the_same_bytes(backend, cpu, rows, has_base, tile_points, tmp_path):
    circuit = tiny_circuit(rows)
    assert circuit.rows == rows
    base = tiny_witness(circuit, BASE)[0] if has_base else None
    key = assert_same_from_points_and_secrets(backend, cpu, circuit, base, tile_points, tmp_path)
    assert all(cpu.curve.g1.identity in encoded(cpu, each, "l") for each in (key, key.plain))
    for secret in (BASE, 0b1011):
        assert_proves(backend, key, *tiny_witness(circuit, secret))


@pytest.mark.heavy
def test_they_do_for_poseidon_and_the_bits_of_a_number(fast_backend, cpu, tmp_path):
    circuit = small_circuit()
    base = small_witness(circuit, 3**150)[0]
    key = assert_same_from_points_and_secrets(fast_backend, cpu, circuit, base, 256, tmp_path)
    assert_proves(fast_backend, key, *small_witness(circuit, 5**100))


@pytest.fixture(scope="module")
def small(fast_backend):
    """A circuit of a thousand rows, and a key for it that is prepared from its secrets."""
    circuit = small_circuit()
    return circuit, NewKey(fast_backend, params_layout(circuit)).prepared(small_witness(circuit, 3**150)[0])


@pytest.mark.parametrize(("resident", "pinned"), [(0, 0), (0, 1), (0.1, 0.3), (0.8, 0.1), (1, 0)])
def test_a_batch_under_any_plan(fast_backend, small, resident, pinned):
    circuit, key = small
    points = footprint(fast_backend, key.layout).points
    prover = Prover(fast_backend, key, Plan(int(resident * points), int(pinned * points)))
    witnesses = [small_witness(circuit, secret) for secret in (3**150, 1, 0, R - 1)]
    batch = [BatchItem(prover.upload(witness)) for witness, _ in witnesses]
    batch[1].is_wanted = lambda: False
    prover.compute(batch)
    prover.close()
    assert not batch[1].sums
    for item, (_, inputs) in zip(batch, witnesses, strict=True):
        if item.is_wanted():
            verify(key.verifying_key, inputs, assemble(key.verifying_key, item.sums))


def test_only_the_rows_that_differ_have_a_scalar(fast_backend, small):
    (circuit, key), counts, msm = small, [], fast_backend.start_msm

    def counting(group, points, scalars, *others):
        counts.extend([len(scalars)] * (len(points) == circuit.domain))
        return msm(group, points, scalars, *others)

    # Undoing a patch would leave the shared back end a bound method, which its copies would call.
    (backend := copy.copy(fast_backend)).start_msm = counting
    for secret in (3**150, 3**150 ^ 2**200, 5**100):
        assert_proves(backend, key, *small_witness(circuit, secret))
    assert 0 == counts[0] < counts[1] < counts[2] < circuit.rows


def test_a_bad_witness_is_told_from_a_bad_key(fast_backend, small):
    circuit, key = small
    prover, (witness, inputs) = Prover(fast_backend, key), small_witness(circuit, 7)
    prover.check_witness(prover.upload(witness), {})
    witness.numbers[0] = to_scalars([inputs[0] + 1])
    with pytest.raises(ProofError, match="pairing"):
        assert_proves(fast_backend, key, witness, [inputs[0] + 1])
    with pytest.raises(ProofError, match=f"does not satisfy row {circuit.rows - circuit.inputs - 1}$"):
        prover.check_witness(prover.upload(witness), {})


@pytest.fixture(scope="module")
def tiny(cpu, tmp_path_factory):
    """A plain key, its base, and the prepared key that an undisturbed run makes."""
    folder, circuit = tmp_path_factory.mktemp("tiny"), tiny_circuit(17)
    plain, base = make_keys(cpu, circuit, folder / "key")[0], tiny_witness(circuit, BASE)[0]
    return plain, base, prepare(cpu, plain, base, folder / "prepared")


class Killed(Exception):
    pass


def stop_after(tiles, seen=None):
    """A Progress that lets this many tiles finish."""
    seen = [] if seen is None else seen

    def progress(task, done, total):
        seen.extend([done] * (task == PREPARING))
        if len(seen) > tiles:
            raise Killed

    return progress


@pytest.mark.heavy
def test_a_run_that_is_stopped_after_every_tile_gives_the_same_file(cpu, tiny, tmp_path):
    (plain, base, whole), path, starts = tiny, tmp_path / "prepared", []
    while not path.exists() or path.stat().st_size == working_bytes(whole.layout):
        try:
            prepare(cpu, plain, base, path, progress=stop_after(1, seen := []))
        except Killed:
            starts.append(seen[0])
    assert len(starts) > 25
    assert starts == sorted(set(starts))
    assert path.read_bytes() == whole.file.path.read_bytes()


@pytest.mark.heavy
def test_work_for_another_base_or_tile_size_is_not_resumed(cpu, tiny, tmp_path):
    (plain, base, whole), path = tiny, tmp_path / "prepared"
    for other_base, tile_points in ((tiny_witness(plain.layout.circuit, 1)[0], 16), (base, 4)):
        with pytest.raises(Killed):
            prepare(cpu, plain, other_base, path, tile_points, stop_after(20))
        assert prepare(cpu, plain, base, path).file.path.read_bytes() == whole.file.path.read_bytes()


def test_damage_to_unfinished_work_is_noticed(cpu, tiny, tmp_path):
    (plain, base, whole), path = tiny, tmp_path / "prepared"
    with pytest.raises(Killed):
        prepare(cpu, plain, base, path, progress=stop_after(8))
    np.memmap(path, np.uint8, "r+")[Offsets.of(whole.layout).h + 50] ^= 1
    with pytest.raises(DamagedWorkError):
        prepare(cpu, plain, base, path)


def test_a_change_to_any_part_of_the_file_is_named(tiny, tmp_path):
    (plain, _, whole), path = tiny, tmp_path / "changed"
    offsets = Offsets.of(whole.layout)
    faults = {0: "not a prepared key", len(MAGIC): "has format 0", 30: "another key", 60: "another way"}
    faults |= {84: "should have", **dict.fromkeys([100, 512, offsets.h, offsets.l, -1], "fails its checksum")}
    for place, fault in faults.items():
        data = np.fromfile(whole.file.path, np.uint8)
        data[place] ^= 1
        data.tofile(path)
        with pytest.raises(UnusableKeyError, match=f"changed: .*{fault}"):
            open_prepared(path, plain)
    for size, fault in ((0, "not a prepared key"), (100, "not a prepared key"), (-1, "should have")):
        path.write_bytes(whole.file.path.read_bytes()[:size])
        with pytest.raises(UnusableKeyError, match=fault):
            open_prepared(path, plain)


def test_damage_while_a_key_is_in_use_is_not_blamed_on_the_plain_key(cpu, tiny):
    damaged = np.array(tiny[2].mapped)
    damaged[Offsets.of(tiny[2].layout).l + 50] ^= 1
    with pytest.raises(DeviceError, match="prepared: was damaged after"):
        Prover(cpu, dataclasses.replace(tiny[2], mapped=damaged))
