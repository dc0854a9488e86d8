"""A small proof is recorded once on a card, and then launched whole."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.circuits import small_circuit, small_witness

from engine.filecoin.key_files import params_layout
from engine.groth16.assemble import assemble
from engine.groth16.prove import WIRE_STAGES, BatchItem, Prover
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify


@pytest.fixture(scope="module")
def key(gpu):
    return NewKey(gpu, params_layout(small_circuit()))


def prove(prover, key, secret, lane="lane"):
    witness, inputs = small_witness(prover.circuit, secret)
    with prover.backend.device.stream(lane):
        prover.compute([item := BatchItem(prover.upload(witness))], lane)
    verify(key.verifying_key, inputs, assemble(key.verifying_key, item.sums))
    return item


def test_later_proofs_launch_no_kernel_of_their_own(gpu, key, monkeypatch):
    prove(prover := Prover(gpu, key), key, 3**150)
    monkeypatch.setattr(gpu.device, "launch", None)
    for secret in (0, 7, 5**100):
        prove(prover, key, secret)


def test_each_launch_times_its_own_stages(gpu, key):
    prover, ended = Prover(gpu, key), 0
    for secret in (7, 9):
        marks = prove(prover, key, secret).marks
        assert set(marks) == {"evaluation", "ntt", "msm_h", *WIRE_STAGES}
        spans = [gpu.device.times(pair) for pair in marks.values()]
        assert all(ended < start < end for start, end in spans)
        ended = max(end for _, end in spans)


def test_no_other_array_is_given_the_memory_of_a_recording(gpu, key):
    prove(prover := Prover(gpu, key), key, 7)
    others = []
    for name in ("lane", "lane l", "lane b_g2"):
        with gpu.device.stream(name):
            others += [gpu.device.arrays.full(size, 0xA5, np.uint8) for size in (2**9, 2**14, 2**21)]
            gpu.device.wait()
    prove(prover, key, 9)
    assert all((array == 0xA5).all() for array in others)


def test_releasing_memory_frees_the_recording(gpu, key):
    prover = Prover(gpu, key)
    gc.collect()
    gpu.device.release_memory()
    before = gpu.device.memory().pooled
    for secret in (7, 9):
        prove(prover, key, secret)
        assert gpu.device.memory().pooled > before
        gc.collect()
        gpu.device.release_memory()
        assert gpu.device.memory().pooled == before


def test_recording_withstands_what_other_threads_do_to_the_card(gpu, key):
    prover, device, done = Prover(gpu, key), gpu.device, threading.Event()

    def disturb():
        host = np.zeros(2**20, np.uint8)
        while not done.is_set():
            with device.stream("disturbing"), device.pinned(host):
                device.put(host)
                device.wait()
            device.stalled_checks()
            device.release_memory()

    with ThreadPoolExecutor(3) as pool:
        disturbing = pool.submit(disturb)
        try:
            list(pool.map(lambda lane: [prove(prover, key, n, lane) for n in range(20)], ("one", "two")))
        finally:
            done.set()
        disturbing.result()


def test_a_recording_that_fails_leaves_the_card_usable(gpu, key, monkeypatch):
    prover = Prover(gpu, key)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(type(gpu), "ntt", None)
        prove(prover, key, 7)
    prove(prover, key, 7)
