"""A SnapDeals job that the reference made satisfies the circuit, and each fault in one is named."""

import msgspec
import pytest
from support.circuits import R
from support.tasks import SNAP, flip, job_task, put, read_job, satisfies, synthesise

from engine.errors import InputError
from engine.filecoin.samples import sample

FIELDS, (PROOF,) = read_job(SNAP.read_bytes())

# Offsets in the vanilla proof. A Merkle proof has a tag, its root, its leaf and then its levels.
COMM_C, APEX_COUNT, APEX = 0, 32, 40
ROOT, LEAF, SIBLING, INDEX = 4, 36, 84, 308
REPLICA_PROOF_BYTES, DATA_PROOF_BYTES = 76 + 2 * 240, 76 + 6 * 48
FIRST = APEX + 8 * 32 + 8
OLD = FIRST + 3 * (2 * REPLICA_PROOF_BYTES + DATA_PROOF_BYTES)
DATA = OLD + REPLICA_PROOF_BYTES
NEW = DATA + DATA_PROOF_BYTES


def other(name):
    return {name: flip(bytes.fromhex(FIELDS[name]), 0).hex()}


def test_the_witness_satisfies_every_row(cpu):
    assert satisfies(cpu, job_task(FIELDS, [PROOF]), 0)


FAULTS = [
    ({}, b"", "a 2KiB SnapDeals vanilla proof has 15,064 bytes"),
    ({}, put(PROOF, APEX_COUNT, b"\xff" * 8), "not laid out as a 2KiB SnapDeals vanilla proof is"),
    ({}, put(PROOF, APEX, R.to_bytes(32, "little")), "a value is outside the field"),
    ({}, flip(PROOF, COMM_C), "comm_c and the old replica's root do not hash to comm_r_old"),
    (other("comm_r_old"), PROOF, "do not hash to comm_r_old"),
    (other("comm_r_new"), PROOF, "challenge 0: the old replica's path is not of the node that comm_r_new"),
    (
        {},
        flip(PROOF, FIRST + NEW - OLD + ROOT),
        "comm_c and the new replica's root do not hash to comm_r_new",
    ),
    (other("comm_d_new"), PROOF, "challenge 0: the data's root is not comm_d_new"),
    ({}, flip(PROOF, OLD + INDEX), "challenge 3: the old replica's path is not of the node"),
    ({}, flip(PROOF, OLD + SIBLING), "challenge 3: the old replica's path does not lead to its root"),
    ({}, flip(PROOF, NEW + SIBLING), "challenge 3: the new replica's path does not lead to its root"),
    ({}, flip(PROOF, NEW + ROOT), "challenge 3: the new replica's path does not lead to its root"),
    ({}, flip(PROOF, DATA + LEAF), "challenge 3: the data's path does not lead to its apex leaf"),
    ({}, flip(PROOF, OLD + LEAF), "challenge 3: the new leaf is not the old one plus the encoded data"),
    ({}, flip(PROOF, APEX), "the apex leaves do not lead to comm_d_new"),
]


@pytest.mark.parametrize(("changes", "proof", "cause"), FAULTS, ids=[cause for *_, cause in FAULTS])
def test_a_fault_is_named(changes, proof, cause):
    with pytest.raises(InputError, match=f"^input 0: partition 0: .*{cause}"):
        synthesise(FIELDS | changes, [proof])


def test_partitions_must_all_be_there_and_in_order():
    fields, inputs = read_job(sample("snap-8m"))
    with pytest.raises(
        InputError, match="an 8MiB snap job has an input for each partition, which makes 4 and not 3"
    ):
        job_task(fields, inputs[:3])
    with pytest.raises(InputError, match=r"^input 2: partition 2: challenge 0: .* is not of the node"):
        synthesise(fields, inputs[::-1], partition=2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"registered_proof": -1}, "from 0 to 4"),
        ({"registered_proof": 5}, "from 0 to 4"),
        ({"comm_d_new": "baga6ea4seaq"}, "comm_d_new must be 64 hexadecimal digits"),
        ({"comm_r_old": "ff" * 32}, "comm_r_old is outside the field"),
    ],
)
def test_a_bad_field_is_refused_before_any_input_is_read(changes, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        job_task(FIELDS | changes, [])
