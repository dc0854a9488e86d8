"""A worker's call that fails lets go of its input at once, and does not wait for a collection."""

import gc
import time
import weakref
from queue import SimpleQueue

import numpy as np
import pytest

from engine.cores import share_out
from engine.errors import InputError, about
from engine.processes import child


def refuse(data):
    raise InputError("is refused")


def refuse_by_name(data):
    with about("the input"):
        refuse(data)


def refuse_for_a_cause_that_holds_it(data):
    try:
        raise ValueError(data)
    except ValueError:
        raise InputError("is refused") from None


def refuse_on_all_cores(data):
    with about("the input"):
        share_out(lambda part: refuse(data[part]), len(data), 1)


@pytest.mark.parametrize(
    "work", [refuse, refuse_by_name, refuse_for_a_cause_that_holds_it, refuse_on_all_cores]
)
def test_an_input_goes_with_its_failed_call(work, monkeypatch, request):
    answers, inputs = SimpleQueue(), []
    monkeypatch.setattr(child, "send_to_parent", answers.put)
    gc.disable()
    request.addfinalizer(gc.enable)

    def call():
        inputs.append(weakref.ref(data := np.zeros(4)))
        work(data)

    child._answer_on_thread(7, call)
    answer = answers.get(timeout=10)
    assert (answer.number, str(answer.error).endswith("is refused")) == (7, True)
    # A thread that shared the work may not have returned yet.
    deadline = time.monotonic() + 5
    while inputs[0]() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
