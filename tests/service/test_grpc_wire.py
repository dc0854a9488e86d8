"""A long `vanilla_proof` reads the same and gives the same job, however it reaches the service."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf.message import DecodeError

from engine.jobs.hashing import SMALLEST_PIECE, hash_whole
from engine.service.grpc.arrival import Arrival
from engine.service.grpc.schema import message_classes
from engine.service.grpc.submissions import to_request
from engine.service.grpc.wire import Detached, decode_request, with_vanilla_proof

Submit, Prove = message_classes("SubmitProof")[0], message_classes("Prove")[0]
PROOF = random.Random(0).randbytes(2 * SMALLEST_PIECE + 1)
FIELDS = {"request_id": "a", "proof_kind": 1, "registered_proof": 5, "miner_id": 2**63, "sector_number": 7}
WHOLE = Submit(**FIELDS, vanilla_proof=PROOF)


def test_each_form_gives_the_same_job():
    forms = [
        decode_request(Submit, WHOLE.SerializeToString()),
        decode_request(Submit, with_vanilla_proof(Submit(**FIELDS).SerializeToString(), PROOF)),
        decode_request(Prove, Prove(submit=WHOLE).SerializeToString()).submit,
    ]
    for form in forms:
        assert isinstance(form, Detached)
        assert to_request(form) == to_request(WHOLE)


@pytest.mark.parametrize(
    "more", [Submit(vanilla_proof=b"last").SerializeToString(), b"\x7d1234", b"\x20\x05" * 40], ids=range(3)
)
def test_an_unusual_message_is_left_to_protobuf(more):
    data = WHOLE.SerializeToString() + more
    assert decode_request(Submit, data) == Submit.FromString(data)


@pytest.mark.parametrize("end", [-1, SMALLEST_PIECE])
def test_a_message_that_is_cut_short_is_refused(end):
    with pytest.raises(DecodeError):
        decode_request(Submit, WHOLE.SerializeToString()[:end])


@pytest.mark.parametrize("arrives", [len(PROOF), SMALLEST_PIECE + 5])
def test_an_upload_is_hashed_as_it_arrives_and_no_further(arrives):
    arrival = Arrival(len(PROOF))
    with ThreadPoolExecutor(1) as pool:
        hashing = pool.submit(hash_whole, arrival.read, len(PROOF))
        for start in range(0, arrives, 700_001):
            arrival.add(PROOF[start : min(start + 700_001, arrives)])
        arrival.end()
    assert hashing.result().size == arrives
    if arrival.is_whole:
        assert to_request(Detached(Submit(**FIELDS), arrival.take(), hashing.result())) == to_request(WHOLE)
