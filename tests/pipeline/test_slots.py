import os
from contextlib import closing
from pathlib import Path

import numpy as np

from engine.processes.shared_memory import Slot


def test_a_slot_is_shared_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with closing(Slot.create(4096)) as slot:
        slot.map()[-1] = 7
        assert slot.map()[-1] == 7
        assert not os.get_inheritable(slot.descriptor)


def test_a_slot_of_huge_pages_keeps_its_bytes_and_is_unmapped_with_its_array(monkeypatch):
    monkeypatch.setattr("engine.processes.shared_memory._BYTES_FOR_A_THREAD", 2**22)
    with closing(Slot.create(5 * 2**21 + 12)) as slot:
        first, data = slot.map(), np.frombuffer(os.urandom(slot.size), np.uint8)
        assert not first.any()
        first[:] = data
        assert (slot.map() == data).all()
        mapped = f" {os.fstat(slot.descriptor).st_ino} "
        assert Path("/proc/self/maps").read_text().count(mapped) == 1
        del first
        assert mapped not in Path("/proc/self/maps").read_text()
