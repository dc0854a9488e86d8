import threading
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import cores
from engine.cores import share_out


@given(st.integers(0, 200), st.integers(1, 50))
def test_the_slices_cover_the_items_in_their_order(count, each):
    parts = share_out(lambda part: list(range(count + 1))[part], count, each)
    assert [item for part in parts for item in part] == list(range(count))
    assert max(map(len, parts)) <= each


def test_the_first_error_is_raised_once_every_slice_has_ended():
    ended = []

    def work(part):
        ended.append(part.start)
        if part.start in (3, 7):
            raise ValueError(part.start)

    with pytest.raises(ValueError, match=r"^3$"):
        share_out(work, 10, 1)
    assert sorted(ended) == list(range(10))


def test_with_no_thread_to_be_had_the_caller_does_it_all(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(cores, "_helpers", cores._helpers.__wrapped__)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert share_out(lambda _: threading.get_ident(), 4, 1) == [threading.get_ident()] * 4


def test_no_thread_keeps_the_work_alive():
    for _ in range(100):
        alive = weakref.ref(work := lambda part: None)
        share_out(work, 8, 1)
        del work
        assert alive() is None
