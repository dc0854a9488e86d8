"""`cuzk params prepare`, and what the other commands and the engine make of its file."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from support.command import CUZK, cuzk
from support.engines import assert_valid, running, sample_request, settings_for

from cuzk_tui import progress as progress_display
from cuzk_tui.checks.circuits import CircuitChecks, Verdict
from cuzk_tui.commands.status import _key_words
from cuzk_tui.main import main
from engine.catalog import Catalog
from engine.errors import InputError, ProofError
from engine.filecoin.circuits import load_circuit
from engine.filecoin.parameters import PUBLISHED, Parameters, file_digest
from engine.filecoin.prepared import PreparedKeys, base_witness, prepared_layout
from engine.filecoin.samples import sample_task
from engine.groth16.keys import Base
from engine.groth16.prepare import working_bytes
from engine.groth16.prepared_file import Offsets, PreparedKey, complete_file
from engine.jobs.messages import KeyStatus
from engine.jobs.orders import Control
from engine.progress import silent
from engine.service.orders import obey

NAME = "wpost-2k"


def copy_of_keys(folder):
    folder.mkdir()
    for suffix in ("params", "vk"):
        shutil.copy(Parameters.at(None, dev=True).path(NAME, suffix), folder)
    return PreparedKeys(Parameters.at(folder, dev=True), folder)


@pytest.fixture(scope="module")
def made(cpu, tmp_path_factory):
    """The prepared key of the tests' development key, by one run that is killed and one that goes on."""
    Parameters.at(None, dev=True).make_missing(NAME, cpu)
    keys = copy_of_keys(tmp_path_factory.mktemp("made") / "keys")
    arguments = ["params", "prepare", NAME, "--dev", "--params", str(keys.folder), "--json"]
    with subprocess.Popen([*CUZK, *arguments], stderr=subprocess.PIPE, text=True) as first:
        line = next(line for line in first.stderr if "% done" in line)
        first.kill()
    left = sorted(path.suffix for path in keys.folder.iterdir())
    return SimpleNamespace(keys=keys, line=line, left=left, second=cuzk(*arguments))


@pytest.fixture
def keys(made, tmp_path):
    """A folder of this test's own, with the plain and the prepared key."""
    keys = copy_of_keys(tmp_path / "keys")
    shutil.copy(made.keys.path(NAME), keys.folder)
    return keys


@pytest.fixture
def params(keys, monkeypatch, capsys):
    """Runs `cuzk params` in this process, where the folder's keys count as the published ones."""
    for suffix in ("params", "vk"):
        monkeypatch.setattr(
            getattr(PUBLISHED[NAME], suffix), "digest", file_digest(keys.parameters.path(NAME, suffix))
        )

    def run(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["cuzk", "params", *arguments, "--params", str(keys.folder), "--json"]
        )
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        stdout, stderr = capsys.readouterr()
        return ended.value.code, {each["file"]: each["state"] for each in json.loads(stdout or "[]")}, stderr

    return run


def notices_of_file(engine, level):
    return [each.text for each in engine.status().notices if each.level == level and ".prepared" in each.text]


def keys_in_use(engine):
    """Whether each loaded key of the circuit is a prepared one."""
    return [key.prepared for key in engine.status().devices[0].keys if key.circuit == NAME]


def damage(path):
    np.memmap(path, np.uint8, "r+")[5000] ^= 1


@pytest.mark.heavy
def test_a_killed_run_leaves_no_key_and_the_next_goes_on(made):
    assert made.line.startswith(f"{NAME}: ") and made.line.endswith(" left\n")
    assert made.left == [".params", ".partial", ".vk"]
    assert made.second.returncode == 0, made.second.stderr
    assert f"{NAME}: going on from " in made.second.stderr
    assert [each["state"] for each in json.loads(made.second.stdout)] == ["prepared"]
    assert sorted(path.suffix for path in made.keys.folder.iterdir()) == [".params", ".prepared", ".vk"]
    for suffix in ("params", "vk"):
        original = Parameters.at(None, dev=True).path(NAME, suffix)
        assert made.keys.parameters.path(NAME, suffix).read_bytes() == original.read_bytes()


@pytest.mark.heavy
@pytest.mark.parametrize("is_damaged", [False, True])
async def test_the_engine_uses_a_sound_file_and_passes_over_a_damaged_one(keys, cpu, tmp_path, is_damaged):
    if is_damaged:
        damage(keys.path(NAME))
    catalog = Catalog.of(settings_for(tmp_path, dev_params=keys.folder))
    assert isinstance(catalog.proving_key(NAME, cpu), PreparedKey) != is_damaged
    async with running(tmp_path, dev_params=keys.folder, pipeline__attempts=1) as engine:
        await engine.submit(request := sample_request(NAME, 5, id="job"))
        report = await engine.result("job")
        warnings, loads = (notices_of_file(engine, level) for level in ("warning", "info"))
        assert keys_in_use(engine) == [not is_damaged]
    assert loads == [f"Loaded {NAME} on cpu from the prepared key {keys.path(NAME)}"] * (not is_damaged)
    assert_valid(request, report.proof)
    assert report.timings["msm_b_g1"] == 0
    expected = (
        f"{keys.path(NAME)}: damaged: the block from byte 0 fails its checksum. "
        f"Proving from the plain key, which is slower. "
        f"Run `cuzk params prepare {NAME} --dev --params {keys.folder}`"
    )
    assert warnings == [expected] * is_damaged


@pytest.mark.heavy
async def test_a_file_with_wrong_points_costs_no_job_and_is_passed_over_until_it_changes(
    keys, made, tmp_path
):
    path, offsets = keys.path(NAME), Offsets.of(prepared_layout(NAME))
    data = bytearray(path.read_bytes())
    data[offsets.h : offsets.h + 96] = data[offsets.h + 96 : offsets.h + 192]
    data[offsets.checksums :] = zlib.crc32(data[: offsets.checksums]).to_bytes(4, "little")
    path.write_bytes(data)
    async with running(tmp_path, dev_params=keys.folder, pipeline__attempts=1) as engine:
        requests = {f"job-{seed}": sample_request(NAME, seed, id=f"job-{seed}") for seed in (5, 6)}
        for request in requests.values():
            await engine.submit(request)
        for name, request in requests.items():
            assert_valid(request, (await engine.result(name)).proof)
        (warning,) = notices_of_file(engine, "warning")
        assert warning.startswith(f"{path}: gave an invalid proof of a good witness on cpu. Proving from the")
        assert warning.endswith(f"`cuzk params prepare {NAME} --dev --params {keys.folder}`")
        assert keys_in_use(engine) == [False]

        for is_replaced in (False, True):
            if is_replaced:
                shutil.copy(made.keys.path(NAME), tmp_path / "copy")
                (tmp_path / "copy").rename(path)
            for action in ("pause", "evict", "preload", "resume"):
                await obey(engine, Control(action, circuit=NAME))
            assert keys_in_use(engine) == [is_replaced]


@pytest.mark.heavy
def test_a_file_from_another_key_is_named_and_passed_over(keys, cpu, tmp_path):
    for suffix in ("params", "vk"):
        keys.parameters.path(NAME, suffix).unlink()
    settings, warnings = settings_for(tmp_path, dev_params=keys.folder), []
    assert not isinstance(Catalog.of(settings).proving_key(NAME, cpu, warn=warnings.append), PreparedKey)
    assert warnings[0].startswith(f"{keys.path(NAME)}: was prepared from another key. ")
    findings = CircuitChecks(settings, [], True).findings([Verdict(NAME, "present")], [])
    assert [each.level for each in findings if "from another key" in each.found] == ["warning"]


@pytest.mark.heavy
def test_list_and_check_cover_it(keys, params):
    assert params("list", NAME)[:2] == (0, dict.fromkeys(["vk", "params", "prepared"], "present"))
    assert params("check")[:2] == (0, dict.fromkeys(["vk", "params", "prepared"], "good"))
    assert params("prepare", NAME)[:2] == (0, {"prepared": "good"})
    damage(keys.path(NAME))
    status, states, errors = params("check")
    assert (status, states["prepared"]) == (1, "wrong")
    assert "fails its checksum" in errors and f"prepare {NAME} --no-dev --params {keys.folder} " in errors
    keys.path(NAME).rename(keys.partial(NAME))
    assert params("list", NAME)[1]["prepared"] == "partial"
    assert params("check", NAME)[:2] == (1, {"vk": "good", "params": "good", "prepared": "partial"})
    assert params("check")[:2] == (0, {"vk": "good", "params": "good"})


@pytest.mark.heavy
def test_a_configured_folder_takes_the_file_and_a_finished_partial_needs_no_more_work(
    keys, params, tmp_path, monkeypatch
):
    (other := tmp_path / "other").mkdir()
    monkeypatch.setenv("CUZK_PREPARED", str(other))
    assert params("check")[1]["prepared"] == "good"
    name = keys.path(NAME).name
    keys.path(NAME).rename(other / keys.partial(NAME).name)
    monkeypatch.setattr("engine.groth16.prepare.prepare_from_points", None)
    assert params("prepare", NAME)[:2] == (0, {"prepared": "prepared"})
    assert (os.listdir(other), len(os.listdir(keys.folder))) == ([name], 2)  # noqa: PTH208
    assert params("check")[1]["prepared"] == "good"


@pytest.mark.heavy
def test_a_key_whose_sample_fails_never_gets_its_name(keys, cpu, monkeypatch):
    keys.path(NAME).rename(keys.partial(NAME))
    monkeypatch.setattr(type(cpu), "start_subset_sum", lambda _, group, *others: lambda: group.generator)
    with pytest.raises(ProofError, match="the pairing check fails, so it is discarded"):
        keys.prepare(NAME, cpu)
    assert not keys.is_present(NAME) and not keys.partial(NAME).exists()


@pytest.fixture
def plain(cpu, tmp_path):
    Parameters.at(None, dev=True).make_missing(NAME, cpu)
    return copy_of_keys(tmp_path / "plain")


def test_a_full_disk_is_found_before_any_work(plain, cpu, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1024))
    with pytest.raises(
        InputError, match=r"preparing wpost-2k needs \d.* MiB more, and the disk has 1.0 KiB free"
    ):
        plain.prepare(NAME, cpu)
    assert not plain.partial(NAME).exists()


def write_prepared(keys, base=None):
    """A file with a right header and right checksums, which takes no work since its points are zeros."""
    keys.folder.mkdir(exist_ok=True)
    plain, path = keys.plain_key(NAME), keys.folder / keys.path(NAME).name
    with path.open("w+b") as file:
        file.truncate(Offsets.of(plain.layout.prepared(base is not None)).end)
        complete_file(file.fileno(), plain, base and Base(base, dict.fromkeys(["l", "a", "b_g2"], b"")))
    return path


@pytest.mark.heavy
def test_development_keys_are_listed_checked_and_mended_by_the_advice(made, tmp_path):
    keys = copy_of_keys(tmp_path / "my keys' $HOME")
    damage(shutil.copy(made.keys.path(NAME), keys.folder))
    (config := tmp_path / "config.toml").write_text(f'dev = true\ndev_params = "{keys.folder}"')

    def states(*arguments):
        result = cuzk("params", *arguments, "--json")
        return [each["state"] for each in json.loads(result.stdout)], result.stderr

    assert states("list", NAME, "--dev", "--params", str(keys.folder))[0] == ["present"] * 3
    found, errors = states("check", "--params", str(keys.folder))
    assert found == ["wrong"] * 3 and "fails its checksum" in errors and "params check --dev" in errors
    found, errors = states("check", "--config", str(config))
    assert found == ["good", "good", "wrong"]
    # A finished partial file spares the advised command the work.
    shutil.copy(made.keys.path(NAME), keys.partial(NAME))
    assert states(*shlex.split(errors.split("`")[1])[2:])[0] == ["prepared"]
    assert keys.path(NAME).read_bytes() == made.keys.path(NAME).read_bytes()


def test_advice_names_a_prepared_folder_and_a_production_folder_that_dev_reads(plain, tmp_path):
    keys = PreparedKeys.of(settings_for(tmp_path, dev=False, params=plain.folder, prepared="/a b"))
    assert keys.command(NAME).endswith(f" --no-dev --params {plain.folder} --prepared '/a b'`")
    keys = PreparedKeys(Parameters(tmp_path, True, plain.folder, reads_production=True), tmp_path)
    assert keys.command(NAME) == f"`CUZK_PARAMS={plain.folder} cuzk params prepare {NAME} --dev`"


def test_check_compares_the_base(plain, monkeypatch):
    monkeypatch.setattr("engine.filecoin.prepared.has_base", lambda circuit: True)
    key = plain.plain_key(NAME)
    assert plain.check(write_prepared(plain, base_witness(NAME)), NAME, key, silent).base
    for other in (None, sample_task(NAME, 1).witness(load_circuit(NAME), 0)):
        with pytest.raises(InputError, match="does not have the base"):
            plain.check(write_prepared(plain, other), NAME, key, silent)


def test_a_damaged_file_does_not_hide_a_good_one_beside_the_key(plain, cpu, tmp_path):
    keys, beside = PreparedKeys(plain.parameters, tmp_path / "other"), write_prepared(plain)
    damage(damaged := write_prepared(keys))
    assert keys.best_key(NAME, silent, (warnings := []).append).file.path == beside
    assert len(warnings) == 1 and warnings[0].startswith(f"{damaged}: damaged") and str(beside) in warnings[0]


def test_a_path_of_the_wrong_kind_is_named_before_any_work(plain, cpu, tmp_path):
    (file := tmp_path / "file").touch()
    for folder in (file, file / "below"):
        with pytest.raises(InputError, match=f"^{folder}: is not a folder"):
            PreparedKeys(plain.parameters, folder).prepare(NAME, cpu)
    plain.path(NAME).mkdir()
    with pytest.raises(InputError, match=r"\.prepared: is a folder"):
        plain.prepare(NAME, cpu)
    assert not plain.partial(NAME).exists()


@pytest.mark.parametrize(
    ("content", "count"), [(b"", 0), (bytes(4096), 0), (b"other work" * 99, 1)], ids=range(3)
)
def test_other_work_is_not_discarded_in_silence(plain, cpu, monkeypatch, content, count):
    def stop(*_):
        raise EOFError

    monkeypatch.setattr("engine.groth16.prepare.run_passes", stop)
    plain.partial(NAME).write_bytes(content)
    with pytest.raises(EOFError):
        plain.prepare(NAME, cpu, warn=(warnings := []).append)
    assert [text.startswith(f"{plain.partial(NAME)}: is damaged, or ") for text in warnings] == [True] * count


def test_room_is_needed_for_the_finished_files_and_one_at_work(plain, monkeypatch):
    circuits = [NAME, "winning-2k"]
    needed = Offsets.of(prepared_layout(NAME)).end + working_bytes(prepared_layout(circuits[1]))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=needed))
    plain.check_space_for_all(circuits)
    needed -= 1
    with pytest.raises(InputError, match="preparing wpost-2k and winning-2k needs"):
        plain.check_space_for_all(circuits)


def test_two_runs_do_not_share_a_file(plain, cpu):
    with plain.partial(NAME).open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another process is preparing this key"):
            plain.prepare(NAME, cpu)


def test_a_development_key_stays_out_of_the_folder_for_published_ones(tmp_path):
    settings = settings_for(tmp_path, dev_params=tmp_path / "dev", prepared=tmp_path / "shared")
    assert PreparedKeys.of(settings).path(NAME).parent == tmp_path / "dev"


def test_advice_is_given_only_where_preparing_pays(tmp_path, monkeypatch, cpu):
    settings = settings_for(tmp_path, dev=False, params=tmp_path)
    catalog, circuits = Catalog.of(settings), ["porep-32g", "snap-64g", "wpost-32g", "porep-2k"]
    keys = catalog.filecoin.prepared
    assert keys.advice("porep-32g") is None
    for circuit in circuits:
        for suffix in ("params", "vk"):
            keys.parameters.path(circuit, suffix).touch()
    assert [circuit for circuit in circuits if keys.advice(circuit)] == circuits[:2]
    assert keys.advice("porep-32g").endswith(
        f"Run `cuzk params prepare porep-32g --no-dev --params {tmp_path} --prepared {tmp_path}`"
    )

    verdicts = [Verdict(circuit, "present") for circuit in circuits]
    for cards, expected in (([], []), ([object()], circuits[:2])):
        findings = CircuitChecks(settings, cards, True).findings(verdicts, [])
        assert [
            each.found.split()[0] for each in findings if "params prepare" in (each.fix or "")
        ] == expected

    monkeypatch.setattr(PreparedKeys, "best_key", lambda *_: None)
    for backend, expected in ((cpu, []), (SimpleNamespace(is_gpu=True), [keys.advice("porep-32g")])):
        catalog.proving_key("porep-32g", backend, warn=(warnings := []).append)
        assert warnings == expected
    keys.path("porep-32g").touch()
    assert keys.advice("porep-32g") is None


def test_the_time_left_counts_only_this_runs_work(monkeypatch, capsys):
    update = progress_display.with_time_left(silent, "long", NAME)
    for now, task, done in (
        (0, "short", 1),
        (10, "long", 50),
        (20, "long", 51),
        (70, "long", 60),
        (300, "long", 100),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(progress_display.time, "monotonic", lambda now=now: now)
            update(task, done, 100)
    assert capsys.readouterr().err.splitlines() == [
        f"{NAME}: going on from 50%",
        f"{NAME}: 60% done, about 4 min left",
    ]


@pytest.mark.parametrize("is_prepared", [False, True])
def test_the_status_command_marks_a_prepared_key(is_prepared):
    key = KeyStatus(NAME, "resident", 1, 0, 0, 0, prepared=is_prepared)
    assert _key_words(key) == ("wpost-2k (resident, prepared)" if is_prepared else "wpost-2k (resident)")
