"""Proving in little working memory: the same sums, and no more memory than the footprint says."""

import copy
from itertools import pairwise
from types import SimpleNamespace

import pytest
from support.circuits import small_circuit, small_witness
from support.dry_run import DryBackend, assert_stays_within, blank_witness, dry_footprint

from engine.errors import ProofError
from engine.filecoin.circuits import load_circuit
from engine.filecoin.key_files import params_layout
from engine.filecoin.prepared import base_witness, prepared_layout
from engine.filecoin.samples import sample_task
from engine.groth16.assemble import assemble
from engine.groth16.keys import Base
from engine.groth16.layout import KeyLayout
from engine.groth16.plan import Plan, footprint
from engine.groth16.prove import BatchItem, Prover
from engine.groth16.reductions import NumeratorOnCoset
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify
from engine.groth16.workspace import WorkSizes
from engine.scalars import to_integers, to_scalars

BASES = ["bellman", "snarkjs", "prepared", "prepared with a base"]


@pytest.fixture(scope="module")
def circuit():
    return small_circuit()


def make_key(backend, circuit, basis):
    layout = KeyLayout.standard(circuit, NumeratorOnCoset()) if basis == "snarkjs" else params_layout(circuit)
    key = NewKey(backend, layout)
    if not basis.startswith("prepared"):
        return key
    return key.prepared(small_witness(circuit, 3**150)[0] if basis.endswith("base") else None)


def load(backend, key, vectors, resident=0.0):
    points, work = footprint(backend, key.layout).points, WorkSizes(backend, key.layout).with_vectors(vectors)
    prover = Prover(backend, key, Plan(int(resident * points), points // 3, work))
    assert prover._space.vectors == vectors
    return prover


def totals(key, sums):
    pairing, groups = key.verifying_key.pairing, {name: key.layout.queries[name].group for name in sums}
    return {
        name: pairing.encode(group, pairing.add(group, [pairing.decode(group, part) for part in sums[name]]))
        for name, group in groups.items()
    }


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("vectors", "resident"), [(1, 0), (1, 1), (2, 0), (2, 0.8), (3, 0.3)])
def test_any_number_of_vectors_gives_the_same_sums(fast_backend, circuit, basis, vectors, resident):
    key = make_key(fast_backend, circuit, basis)
    roomy, prover = Prover(fast_backend, key), load(fast_backend, key, vectors, resident)
    witnesses = [small_witness(circuit, secret) for secret in (5**100, 3**150, 3**150 ^ 2**200)]
    batch = [BatchItem(prover.upload(witness)) for witness, _ in witnesses]
    prover.compute(batch)
    prover.close()
    for item, (witness, inputs) in zip(batch, witnesses, strict=True):
        assert totals(key, item.sums) == totals(key, roomy.sums(roomy.upload(witness)))
        verify(key.verifying_key, inputs, assemble(key.verifying_key, item.sums))


@pytest.mark.parametrize("basis", BASES)
def test_the_cuda_kernels_give_each_piece_the_same_scalars_and_index(emulated, cpu, circuit, basis):
    key, (witness, _) = make_key(cpu, circuit, basis), small_witness(circuit, 5**100)
    # Only the scalars are compared, so no point is made or added.
    key.reader = lambda *_: lambda first, out: None

    def terms(backend, vectors):
        found, recording = [], copy.copy(backend)

        def record(group, points, scalars, index):
            places = range(len(scalars)) if index is None else backend.get(index).tolist()
            values = to_integers(backend.get(scalars))
            found.extend((seen[0] + i, k) for i, k in zip(places, values, strict=True) if i < len(points))
            seen[0] += len(points)
            return bytes

        seen, recording.start_msm, recording.start_subset_sum = [0], record, lambda *_: bytes
        prover = load(recording, key, vectors)
        prover.sums(prover.upload(witness))
        return found

    expected = terms(cpu, 3)
    assert len(expected) > circuit.rows
    for vectors in (1, 2, 3):
        assert terms(emulated, vectors) == expected


def test_a_lane_that_interrupts_another_spills_elsewhere(fast_backend, circuit):
    key = make_key(fast_backend, circuit, "bellman")
    prover, proved = load(fast_backend, key, 1), []
    (first, first_inputs), (second, second_inputs) = (small_witness(circuit, secret) for secret in (7, 9))
    item = BatchItem(prover.upload(first))
    plain_stage = item.stage

    def interrupted(stage):
        if stage == "msm_h":
            proved.append(prover.sums(prover.upload(second)))
        return plain_stage(stage)

    item.stage = interrupted
    prover.compute([item])
    prover.close()
    verify(key.verifying_key, first_inputs, assemble(key.verifying_key, item.sums))
    verify(key.verifying_key, second_inputs, assemble(key.verifying_key, proved[0]))


@pytest.mark.parametrize("basis", ["bellman", "prepared with a base"])
def test_a_bad_row_is_found_with_one_vector(fast_backend, circuit, basis):
    prover = load(fast_backend, make_key(fast_backend, circuit, basis), 1)
    witness, inputs = small_witness(circuit, 7)
    prover.check_witness(prover.upload(witness), {})
    witness.numbers[0] = to_scalars([inputs[0] + 1])
    with pytest.raises(ProofError, match=f"does not satisfy row {circuit.rows - circuit.inputs - 1}$"):
        prover.check_witness(prover.upload(witness), {})
    prover.close()


@pytest.mark.parametrize("name", ["winning-32g", "porep-2k"])
@pytest.mark.parametrize("work", ["least_work", "unspilled_work", "ample_work"])
def test_a_proof_stays_within_its_footprint(name, work):
    need = dry_footprint(name)
    for resident in (0, need.points // 2, need.points):
        assert_stays_within(name, Plan(resident, work=getattr(need, work)))


@pytest.mark.parametrize("is_prepared", [False, True], ids=["plain", "prepared"])
@pytest.mark.parametrize("name", ["winning-32g", "porep-2k"])
def test_a_gpu_proves_with_no_more_memory_than_the_plan(gpu, name, is_prepared):
    circuit, task = load_circuit(name), sample_task(name)
    key, witness = NewKey(gpu, params_layout(circuit)), task.witness(circuit, 0)
    key = key.prepared(base_witness(name)) if is_prepared else key
    need, sizes, card = footprint(gpu, key.layout), WorkSizes(gpu, key.layout), gpu.device
    for work in map(sizes.with_vectors, (1, 2, 3)):
        prover = Prover(gpu, key, Plan(0, need.points, work))
        wires = prover.upload(witness)
        card.wait()
        card.release_memory()
        before = card.copied_bytes
        # CuPy rounds each block up to 512 bytes.
        card.limit_memory(card.memory().pooled + work + 512)
        try:
            with card.stream(f"{name} {work}"):
                sums = prover.sums(wires)
        finally:
            card.limit_memory(card.memory().total)
            prover.close()
        verify(key.verifying_key, task.public_inputs(0), assemble(key.verifying_key, sums))
        assert card.copied_bytes - before >= need.points + need.spill_with(work)


def test_a_key_that_streams_can_leave_the_device_and_prove_again(fast_backend, circuit):
    key, (witness, inputs) = make_key(fast_backend, circuit, BASES[-1]), small_witness(circuit, 5**100)
    prover = load(fast_backend, key, 3)
    prover.leave_device()
    verify(key.verifying_key, inputs, assemble(key.verifying_key, prover.sums(prover.upload(witness))))
    prover.close()


def test_it_then_holds_nothing_there(circuit):
    backend, key = (
        DryBackend(),
        SimpleNamespace(layout=params_layout(circuit), base=None, reader=lambda *_: None),
    )
    prover = Prover(backend, key, Plan(0))
    assert backend.device.held["lasting"]
    prover.leave_device()
    assert not any(backend.device.held.values())


@pytest.mark.heavy
def test_a_long_proof_can_pause_before_each_pass_of_an_ntt_and_each_launch_of_additions():
    backend, layout, steps = DryBackend(), prepared_layout("porep-64g"), []
    launch = backend.device.launch
    backend.device.launch = lambda kernel, *rest: (
        steps.append(kernel.partition("<")[0]) or launch(kernel, *rest)
    )
    witness = blank_witness(layout.circuit)
    key = SimpleNamespace(layout=layout, base=Base(witness, {}), reader=lambda *_: lambda first, out: None)
    prover = Prover(backend, key)
    prover.compute([BatchItem(prover.upload(witness), pause=lambda: steps.append("pause"))])
    long = {"ntt_pass", "derivative_pass", "add_affine_runs"}
    assert {(before, step) for before, step in pairwise(steps) if step in long} == {
        ("pause", k) for k in long
    }
