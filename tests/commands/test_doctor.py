import json
import socket
import sys
from types import SimpleNamespace

import pynvml
import pytest
from msgspec.structs import replace
from support.circom import BN128, FIXTURES
from support.command import cuzk, refusal
from support.engines import settings_for
from support.services import embedded_broker

from cuzk_tui.checks import gpu as gpu_checks
from cuzk_tui.checks import host as host_checks
from cuzk_tui.checks.circuits import CircuitChecks, Verdict
from cuzk_tui.checks.gpu import GpuChecks, UsableCard
from cuzk_tui.checks.report import print_report
from cuzk_tui.checks.run import run_checks
from engine.backends import choice
from engine.backends.choice import has_nvidia_gpu
from engine.backends.nvrtc import _check_supported
from engine.config import CircuitFiles
from engine.filecoin.circuits import CIRCUITS
from engine.filecoin.parameters import PUBLISHED, Parameters, file_digest
from engine.progress import silent

MIB = 2**20
NOTHING = "this host can prove no circuit"


def doctor(*arguments):
    result = cuzk("doctor", "--json", "--backend", "cpu", *arguments)
    report = json.loads(result.stdout)
    problems = [check for check in report["checks"] if check["level"] == "problem"]
    assert result.returncode == bool(problems)
    assert all(check["fix"] for check in report["checks"] if check["level"] in ("warning", "problem"))
    return problems, {each["circuit"]: each for each in report["circuits"]}


@pytest.fixture
def keys(tmp_path, cpu):
    """A folder with the keys of wpost-2k alone."""
    shared, own = Parameters.at(None, dev=True), Parameters.at(tmp_path, dev=True)
    shared.make_missing("wpost-2k", cpu)
    for suffix in ("params", "vk"):
        own.path("wpost-2k", suffix).write_bytes(shared.path("wpost-2k", suffix).read_bytes())
    return own


def test_a_bare_host_is_told_what_to_do(tmp_path):
    result = cuzk("doctor", "--backend", "cpu", "--params", tmp_path / "[none]")
    assert result.returncode == 1, result.stderr
    checks = " ".join(line.split()[1] for line in result.stdout.splitlines() if line[:1] in tuple("✓!-✗"))
    assert checks == "driver CuPy NVRTC cards RAM cgroup /dev/shm parameters circuits store listening broker"
    assert "--dev" not in result.stdout
    for words in ("[none] has keys for 0 of", "cuzk params fetch", "can prove no circuit yet"):
        assert words in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_named_circuit_is_sized_and_must_have_keys():
    (problem, useless), circuits = doctor("winning-32g")
    assert useless["found"] == NOTHING
    assert "cuzk params fetch winning-32g" in problem["fix"]
    assert list(circuits) == list(CIRCUITS)
    assert (circuits["winning-32g"]["fit"], circuits["winning-32g"]["can_prove"]) == ("resident", False)
    assert "Did you mean porep-32g?" in refusal(cuzk("doctor", "porep-32"))


@pytest.mark.heavy
def test_development_keys_count_only_with_dev(keys):
    problems, circuits = doctor("--params", keys.folder, "--dev")
    assert problems == []
    assert [circuits[name]["can_prove"] for name in ("wpost-2k", "winning-2k", "snap-64g")] == [
        True,
        True,
        None,
    ]
    (problem, useless), circuits = doctor("--params", keys.folder)
    assert useless["found"] == NOTHING
    assert "--dev" not in str(problem)
    assert "not Filecoin's published key" in problem["found"]
    assert not any(each["can_prove"] for each in circuits.values())


def test_a_budget_that_holds_no_circuit_is_a_problem(tmp_path):
    problem = problems_of(settings_for(tmp_path, backend="cpu", params=tmp_path, memory__host="100MiB"))[-1]
    assert problem.found.startswith(NOTHING)
    assert "memory.host" in problem.fix


def test_a_node_for_curio_needs_a_winning_key_unless_it_only_seals(tmp_path):
    def problems(**given):
        settings = settings_for(tmp_path, dev=False, params=tmp_path, grpc__listen="127.0.0.1:0", **given)
        found = CircuitChecks(settings, [], True).findings(
            [Verdict("porep-2k", "present", "resident", True)], []
        )
        return [each.found for each in found if each.level == "problem"]

    assert problems(preload_winning=True) == ["grpc.listen is set, but there is no WinningPoSt key"]
    assert problems(preload_winning=False) == []


def test_a_key_that_is_cut_short(keys):
    path = keys.path("wpost-2k", "params")
    path.write_bytes(path.read_bytes()[:-1])
    verdict = CircuitChecks(settings_for(keys.folder, params=keys.folder), [], True).judge("wpost-2k", True)
    assert (verdict.keys, verdict.can_prove) == ("unusable", False)
    assert "cut short" in verdict.why


def problems_of(settings):
    return [each for each in run_checks(settings, [], False, False)[0] if each.level == "problem"]


def test_a_coordinator_needs_only_published_verifying_keys(keys, monkeypatch):
    keys.path("wpost-2k", "params").unlink()
    host = {"dev": False, "backend": "cpu", "params": keys.folder}
    fleet = settings_for(keys.folder, **host, cluster__address="tls://127.0.0.1:1", preload="wpost-2k")
    (problem,) = problems_of(fleet)
    assert problem.found.endswith(".vk: is damaged, or a development key")
    assert "cuzk params fetch wpost-2k --replace" in problem.fix
    monkeypatch.setattr(PUBLISHED["wpost-2k"].vk, "digest", file_digest(keys.path("wpost-2k", "vk")))
    assert problems_of(fleet) == []
    assert [each.found for each in problems_of(settings_for(keys.folder, **host))] == [NOTHING]


def test_a_key_that_lotus_is_downloading_is_not_to_be_replaced(keys, monkeypatch):
    monkeypatch.setattr("cuzk_tui.checks.circuits.is_being_fetched", lambda folder: folder == keys.folder)
    problem, _ = problems_of(settings_for(keys.folder, dev=False, backend="cpu", params=keys.folder))
    assert problem.fix.startswith("Lotus or Curio is downloading")


def test_a_circom_circuit_is_of_no_use_to_curio(tmp_path):
    def problems(zkey, **given):
        settings = settings_for(tmp_path, dev=False, backend="cpu", **given)
        return problems_of(replace(settings, circuits={"own": CircuitFiles(zkey)}))

    assert problems(BN128.zkey) == []
    (problem,) = problems(BN128.zkey, grpc__listen="127.0.0.1:0")
    assert "none of Filecoin's circuits" in problem.found
    problem, _ = problems(FIXTURES / "forgeable" / "no-phase-2.zkey")
    assert "anyone can forge" in problem.found
    assert "--dev" not in str(problem)


@pytest.mark.heavy
def test_a_sample_is_proved_under_each_key_that_is_present(keys, monkeypatch):
    (keys.folder / "config.toml").write_text(f'[circuits.solvent]\nzkey = "{BN128.zkey}"')
    options = ("--prove", "--dev", "--params", keys.folder, "--config", keys.folder / "config.toml")
    result = cuzk("doctor", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    circom, filecoin = (line for line in result.stdout.splitlines() if " sample  " in line)
    assert circom.startswith("- sample     solvent: its key loads")
    assert filecoin.startswith("✓ sample     wpost-2k: proved in ")

    # Two points change places, which no header, size or check of a point can show.
    path = keys.path("wpost-2k", "params")
    data, start = bytearray(path.read_bytes()), keys.path("wpost-2k", "vk").stat().st_size + 4
    data[start : start + 192] = data[start + 96 : start + 192] + data[start : start + 96]
    path.write_bytes(data)
    monkeypatch.setenv("CUZK_PIPELINE_ATTEMPTS", "1")
    (problem,), circuits = doctor("wpost-2k", *options)
    assert problem["check"] == "sample"
    assert (circuits["wpost-2k"]["can_prove"], circuits["wpost-2k"]["sample_seconds"]) == (False, None)


def test_no_sample_is_no_success(tmp_path):
    findings, _ = run_checks(settings_for(tmp_path, dev=False, backend="cpu"), [], False, True)
    assert (findings[-1].check, findings[-1].level) == ("sample", "problem")


def test_too_little_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("CUZK_MEMORY_HOST", "100MiB")
    (problem, *_), circuits = doctor("--dev", "--params", tmp_path, "wpost-2k")
    assert "of host memory, of 100.0 MiB" in problem["found"]
    assert "memory.host" in problem["fix"]
    assert circuits["wpost-2k"]["can_prove"] is False


def test_a_card_decides_whether_a_key_is_resident(tmp_path, cpu):
    def fit(capacity):
        checks = CircuitChecks(settings_for(tmp_path, params=tmp_path), [UsableCard(cpu, capacity)], True)
        return checks.judge("wpost-2k", True).fit

    fits = [fit(size * MIB) for size in range(1, 2000, 4)]
    assert list(dict.fromkeys(fits)) == ["too large", "streamed", "resident"]


@pytest.mark.parametrize("fit", ["resident", "streamed"])
def test_streaming_is_explained_where_it_is_shown(capsys, fit):
    print_report([], [Verdict("wpost-2k", "present", fit, can_prove=True)])
    assert ("Streamed: the key does not all fit" in capsys.readouterr().out) == (fit == "streamed")


def test_a_cgroup_limit_and_slots_that_cannot_be_shared(tmp_path, monkeypatch):
    def refuse(name):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(host_checks, "memory_limits", lambda: [2**60, 512 * MIB])
    assert host_checks.check_memory(settings_for(tmp_path))[1].found == "limits memory to 512.0 MiB"
    monkeypatch.setattr("engine.processes.shared_memory.Slot.create", refuse)
    assert host_checks.check_shared_memory().level == "problem"


def test_a_broker_that_is_not_there():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        (problem,), _ = doctor("--dev", "--broker", f"mqtt://cuzk:secret@127.0.0.1:{bound.getsockname()[1]}")
    assert problem["check"] == "broker"
    assert "Start the broker" in problem["fix"]
    assert "secret" not in str(problem)


async def test_a_broker_that_is_there(tmp_path):
    async with embedded_broker("examined") as broker:
        found = host_checks.check_broker(settings_for(tmp_path, node="examined"))
        assert f"{broker}, embedded in the node examined, accepts" in (await found).found
        wrong = settings_for(tmp_path, mqtt__broker=str(broker), mqtt__username="cuzk", mqtt__password="no")
        assert (await host_checks.check_broker(wrong)).level == "problem"


@pytest.fixture
def gpu_host(monkeypatch, tmp_path):
    """Checks a host with a card, and the CUDA versions given. None is a part that is missing."""

    def first_problem(driver, cupy, nvrtc, card=(9, 0), gpus="3", backend="cuda"):
        def start():
            if driver is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

        monkeypatch.setattr(gpu_checks, "has_nvidia_gpu", lambda: True)
        monkeypatch.setattr(choice, "has_nvidia_gpu", lambda: True)
        monkeypatch.setattr(gpu_checks, "count_gpus", lambda: 1)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(pynvml, "nvmlInit", start)
        monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: "550.54")
        monkeypatch.setattr(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: driver * 1000 + 40)
        monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 1)
        monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
        monkeypatch.setattr(pynvml, "nvmlDeviceGetCudaComputeCapability", lambda _: card)
        cuda = SimpleNamespace(runtime=SimpleNamespace(runtimeGetVersion=lambda: cupy * 1000))
        monkeypatch.setitem(sys.modules, "cupy", cupy and SimpleNamespace(__version__="14.0", cuda=cuda))
        compiler = nvrtc and SimpleNamespace(nvrtcVersion=lambda: (0, nvrtc, 0))
        monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", compiler)
        settings = settings_for(tmp_path, dev=False, backend=backend, pipeline__gpus=gpus)
        findings = GpuChecks(settings, silent).run()
        return next(finding for finding in findings if finding.level == "problem")

    return first_problem


@pytest.mark.parametrize(
    ("versions", "check", "found", "fix"),
    [
        ((None, 13, 13), "driver", "no driver answers", "Install NVIDIA's driver"),
        ((11, 12, 12), "driver", "CUDA up to 11.4", "525 or later"),
        ((12, None, None), "CuPy", "not installed", "[cuda12]"),
        ((12, 13, 13), "CuPy", "too new for the driver", "[cuda12]"),
        ((13, None, None, (7, 0)), "CuPy", "not installed", "[cuda12]"),
        ((13, None, None, (7, 5), "0", "auto"), "CuPy", "not installed", "[cuda13]"),
        ((13, 13, None), "NVRTC", "not installed", "[cuda13]"),
        ((13, 12, 12), "cards", "there is no gpu 3", "pipeline.gpus"),
    ],
)
def test_the_first_fault_on_the_way_to_the_gpu(gpu_host, versions, check, found, fix):
    problem = gpu_host(*versions)
    assert problem.check == check
    assert found in problem.found
    assert fix in problem.fix


def test_a_card_that_is_too_old_for_nvrtc(gpu_host, monkeypatch):
    nvrtc = SimpleNamespace(nvrtcVersion=lambda: (0, 13, 0), nvrtcGetSupportedArchs=lambda: (0, [75, 90]))
    monkeypatch.setattr(gpu_checks, "open_backend", lambda *_: _check_supported(nvrtc, 70))
    problem = gpu_host(13, 13, 13, (7, 0), "0")
    assert problem.found == "gpu 0: NVRTC 13.0 cannot compile for this sm_70 card"
    assert "cuda12 extra" in problem.fix
    assert "dmesg" not in problem.fix


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a host with no GPU")
def test_no_gpu_is_a_problem_only_for_the_cuda_back_end(tmp_path):
    levels = [
        GpuChecks(settings_for(tmp_path, backend=name), silent).run()[0].level for name in ("auto", "cuda")
    ]
    assert levels == ["warning", "problem"]


def test_a_real_card_passes(gpu, tmp_path):
    checks = GpuChecks(settings_for(tmp_path, backend="cuda"), silent)
    assert [finding for finding in checks.run() if finding.level not in ("ok", "warning")] == []
    assert CircuitChecks(settings_for(tmp_path), checks.cards, True).judge("wpost-2k", True).fit == "resident"
