"""PoSt jobs that the reference made: good ones satisfy the circuit, and every bad sector is named."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.circuits import R
from support.tasks import (
    WINDOW,
    WINDOW_V1,
    WINNING,
    file_task,
    flip,
    job_task,
    put,
    read_job,
    satisfies,
    synthesise,
)

from engine.errors import InputError
from engine.filecoin.circuits import load_circuit
from engine.r1cs.witness import Witness

# Sectors 12, 3 and 5, so the first input is alone in the second partition.
FIELDS, INPUTS = read_job(WINDOW.read_bytes())
COMM_R, PATH_COUNT, FIRST_LEAF, FIRST_SIBLING, COMM_C = 8, 48, 92, 140, len(INPUTS[0]) - 64


@pytest.mark.parametrize(("path", "partitions"), [(WINDOW, 2), (WINDOW_V1, 2), (WINNING, 1)])
def test_the_witness_satisfies_every_row(cpu, path, partitions):
    task = file_task(path.read_bytes())
    assert task.partitions == partitions
    assert all(satisfies(cpu, task, partition) for partition in range(partitions))


def test_the_order_of_sectors_and_the_spelling_of_hex_do_not_matter():
    respelled = FIELDS | {"randomness": "0x" + FIELDS["randomness"].upper()}
    assert job_task(respelled, INPUTS[::-1]).public_inputs(0) == job_task(FIELDS, INPUTS).public_inputs(0)


def test_a_dirty_destination_gets_the_same_witness():
    task, circuit = job_task(FIELDS, INPUTS), load_circuit("wpost-2k")
    fresh = task.witness(circuit, 0)
    out = Witness(~np.zeros_like(fresh.bits), ~np.zeros_like(fresh.numbers))
    assert task.witness(circuit, 0, out) is out
    assert (out.bits == fresh.bits).all()
    assert (out.numbers == fresh.numbers).all()
    with pytest.raises(ValueError, match="shape"):
        task.witness(circuit, 0, Witness(out.bits, out.numbers[1:]))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (INPUTS[1][:-1], "a 2KiB WindowPoSt vanilla proof has 5,680 bytes"),
        (INPUTS[1] + b"\0", "a 2KiB WindowPoSt vanilla proof has 5,680 bytes"),
        (put(INPUTS[1], PATH_COUNT, b"\xff" * 8), "not laid out as a 2KiB WindowPoSt vanilla proof is"),
        (put(INPUTS[1], FIRST_SIBLING, R.to_bytes(32, "little")), "a value is outside the field"),
        (put(INPUTS[1], FIRST_SIBLING, (R - 1).to_bytes(32, "little")), "a Merkle path does not lead to"),
        (flip(INPUTS[1], FIRST_LEAF), "a Merkle path does not lead to comm_r_last"),
        (flip(INPUTS[1], COMM_R), "comm_c and comm_r_last do not hash to comm_r"),
        (flip(INPUTS[1], COMM_C), "comm_c and comm_r_last do not hash to comm_r"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(data, cause):
    with pytest.raises(InputError) as caught:
        synthesise(FIELDS, [INPUTS[0], data, INPUTS[2]])
    assert str(caught.value).startswith(
        f"1 of 3 sectors cannot be proved: sector 3 (partition 0, input 1): {cause}"
    )


@pytest.mark.parametrize("partition", [0, 1])
def test_one_error_names_the_bad_sectors_of_every_partition(partition):
    with pytest.raises(InputError) as caught:
        synthesise(FIELDS, [flip(INPUTS[0], FIRST_LEAF), INPUTS[1], INPUTS[2][:100]], partition)
    assert str(caught.value) == (
        "2 of 3 sectors cannot be proved: "
        "sector 5 (partition 0, input 2): a 2KiB WindowPoSt vanilla proof has 5,680 bytes; "
        "sector 12 (partition 1, input 0): a Merkle path does not lead to comm_r_last"
    )


@pytest.mark.parametrize(
    ("changes", "inputs", "cause"),
    [
        ({}, [], "has none"),
        ({}, [b"", INPUTS[0], b"x"], "input 0, input 2: too short"),
        ({}, [b"", INPUTS[0][:-1], INPUTS[1]], r"input 0: too short.*; sector \d+ \(partition 0, input 1\)"),
        ({}, [*INPUTS, INPUTS[1]], r"more than once: sector 3 \(input 1\), sector 3 \(input 3\)$"),
        ({"randomness": "00" * 32}, INPUTS, "3 of 3 sectors .* it answers other challenges"),
        ({"kind": "winning-post", "registered_proof": 0}, INPUTS, "has one input"),
        ({"kind": "winning-post", "registered_proof": 0}, INPUTS[:1], "a 2KiB WinningPoSt vanilla proof has"),
    ],
)
def test_a_job_that_cannot_be_proved(changes, inputs, cause):
    with pytest.raises(InputError, match=cause):
        synthesise(FIELDS | changes, inputs)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"registered_proof": 4}, "from 5 to 14"),
        ({"registered_proof": 15}, "from 5 to 14"),
        ({"kind": "winning-post"}, "from 0 to 4"),
        ({"randomness": "00" * 31}, "randomness must be 64 hexadecimal digits"),
        ({"randomness": "ff" * 32}, "randomness is outside the field"),
        ({"seed": 1}, "unknown field `seed`"),
    ],
)
def test_a_bad_field_is_refused_before_any_input_is_read(changes, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        job_task(FIELDS | changes, [])


@settings(max_examples=60)
@given(st.sampled_from([WINDOW, WINNING]), st.randoms(use_true_random=True))
def test_no_changed_bit_goes_unnoticed(path, rng):
    fields, (data, *_) = read_job(path.read_bytes())
    with pytest.raises(InputError, match="1 of 1 sectors"):
        synthesise(fields, [flip(data, rng.randrange(len(data)), rng.randrange(8))])
