"""The files of jobs that end together are written together, and each job still fails alone."""

import errno
import os
from types import SimpleNamespace

import pytest

from engine import file_group
from engine.jobs.messages import JobReport, State
from engine.service.batch_folder import BatchFolder


def reports(count):
    return [
        JobReport(id=f"job-{number}", state=State.DONE, proof=bytes([number]) * 192, public=[str(number)])
        for number in range(count)
    ]


def files_of(reports):
    return {f"{each.id}.proof": each.proof_file for each in reports} | {
        f"{each.id}.public.json": each.public_file for each in reports
    }


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(("count", "group_sync_fails"), [(1, False), (30, False), (30, True)])
def test_no_file_gets_its_name_before_it_is_synced(tmp_path, monkeypatch, count, group_sync_fails):
    synced, syncs, rename = set(), [], os.replace

    def sync_all(descriptor):
        syncs.append("all")
        synced.update([] if group_sync_fails else map(str, tmp_path.iterdir()))
        return -group_sync_fails

    def replace(partial, path):
        assert partial in synced
        rename(partial, path)

    monkeypatch.setattr(file_group, "libc", SimpleNamespace(syncfs=sync_all))
    monkeypatch.setattr(file_group, "sync_path", lambda path: (syncs.append("one"), synced.add(path)))
    monkeypatch.setattr(os, "replace", replace)
    assert BatchFolder(tmp_path).write_files(done := reports(count)) == done
    assert files_in(tmp_path) == files_of(done)
    assert syncs == ["all"] * (count > 1) + ["one"] * 2 * count * (count == 1 or group_sync_fails)


@pytest.mark.parametrize("count", [3, 30])
def test_a_job_whose_file_cannot_be_written_fails_alone(tmp_path, count):
    (tmp_path / "job-1.public.json").mkdir()
    first, blocked, *rest = BatchFolder(tmp_path).write_files(reports(count))
    assert blocked.state is State.FAILED
    assert blocked.error.endswith(f"job-1.public.json: {os.strerror(errno.EISDIR)}")
    assert {each.state for each in (first, *rest)} == {State.DONE}
    assert files_in(tmp_path) == files_of([first, *rest])
