import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from engine.files import libc
from engine.processes.shared_memory import Slot


def test_a_slot_is_shared_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with closing(Slot.create(4096)) as slot:
        slot.map()[-1] = 7
        assert slot.map()[-1] == 7
        assert not os.get_inheritable(slot.descriptor)


@pytest.mark.parametrize("is_old_linux", [False, True])
def test_a_mapped_slot_is_whole_and_is_unmapped_with_its_array(monkeypatch, is_old_linux):
    if is_old_linux:
        monkeypatch.setattr(libc, "madvise", lambda *_: -1)
    with closing(Slot.create(5 * 2**21 + 12)) as slot:
        first, data = slot.map(), np.frombuffer(os.urandom(slot.size), np.uint8)
        assert 512 * os.fstat(slot.descriptor).st_blocks >= slot.size
        assert not first.any()
        first[:] = data
        assert (slot.map() == data).all()
        mapped = f" {os.fstat(slot.descriptor).st_ino} "
        assert Path("/proc/self/maps").read_text().count(mapped) == 1
        del first
        assert mapped not in Path("/proc/self/maps").read_text()
