"""The metrics, by both ways in, and the example alerts over them."""

import asyncio
import json
import re
import shutil
import subprocess
import time
import urllib.request
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.curio import serving
from support.engines import settings_for, until
from support.fakes import FAKE, GIB, scripted
from support.paths import ROOT

from engine.jobs.messages import STAGES, Card
from engine.service.node import open_node
from engine.telemetry import cards
from engine.workers.device import Description

pytestmark = pytest.mark.heavy

ALERTS = ROOT / "examples" / "alerts.yml"
ODD_UUID = 'GPU-"1"\n\\'


def scrape(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics") as response:
        return response.read().decode()


def samples(text):
    """By name and the values of the labels, in the order of their names."""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, from Prometheus")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
async def busy(tmp_path, stage, monkeypatch):
    """The metrics of a node before any job, and then with jobs in every state."""
    monkeypatch.setattr(cards, "read_card", lambda *_: (Card(ODD_UUID, 80 * GIB, GIB, 0.5, None, 700, 61), 0))
    async with serving(tmp_path, FAKE, backend="cuda", metrics__listen="127.0.0.1:0") as (node, client):
        engine, idle = node.engine, await asyncio.to_thread(scrape, node.metrics)
        now = time.time()
        requests = [
            scripted("in-time", deadline=now + 3600),
            scripted("late", deadline=now - 1),
            scripted("bad", crash="partition 0"),
        ]
        results = [await engine.result((await engine.submit(request)).id) for request in requests]
        await engine.submit(requests[1])
        stage.set("hold compute")
        for request in (scripted("running", partitions=20), scripted("queued"), scripted("unwanted")):
            await engine.submit(request)
        await engine.cancel("unwanted")
        await until(lambda: engine.status().devices[0].current)
        # The fake card has no UUID, by which NVML would be asked.
        monkeypatch.setattr(Description, "uuid", property(lambda _: ODD_UUID, lambda *_: None), raising=False)
        await engine.peak_memory()
        by_http = await asyncio.to_thread(scrape, node.metrics)
        by_grpc = (await client.call("GetMetrics")).prometheus_text
    return SimpleNamespace(idle=idle, by_http=by_http, by_grpc=by_grpc, done=results[:2])


def test_metrics_tell_what_happened(busy):
    before, after = samples(busy.idle), samples(busy.by_http)
    assert set(after) == set(samples(busy.by_grpc))
    for key, value in {
        ("cuzk_proofs_completed_total", "porep"): 2,
        ("cuzk_proofs_completed_total", "snap"): 0,
        ("cuzk_proofs_failed_total", "input", "porep"): 1,
        ("cuzk_proofs_failed_total", "device", "porep"): 0,
        ("cuzk_proofs_cancelled_total", "porep"): 1,
        ("cuzk_missed_deadlines_total", "porep"): 1,
        ("cuzk_queue_depth", "porep"): 1,
        ("cuzk_running_jobs", "porep"): 1,
        ("cuzk_pipeline_busy", "device"): 1,
        ("cuzk_proof_duration_seconds_count", "porep"): 2,
    }.items():
        assert (before[key], after[key], samples(busy.by_grpc)[key]) == (0, value, value), key
    for stage in (*STAGES, "unaccounted"):
        seconds = sum(report.timings[stage] for report in busy.done)
        assert after["cuzk_stage_duration_seconds_sum", "porep", stage] == pytest.approx(seconds)
    assert (
        after["cuzk_state", "ready"]
        == after["cuzk_device_up", "gpu 0"]
        == after["cuzk_development_keys",]
        == 1
    )
    assert 0 < after["cuzk_host_memory_reserved_bytes",] < after["cuzk_host_memory_budget_bytes",]
    assert after["cuzk_key_bytes", "wpost-2k", "gpu 0", "device"] > 0
    assert after["cuzk_gpu_temperature_celsius", "gpu 0", ODD_UUID] == 61
    assert ("cuzk_gpu_power_watts", "gpu 0", ODD_UUID) not in after


def test_the_docs_and_alerts_name_the_metrics_that_there_are(busy):
    def named(text):
        return {re.sub("_(bucket|count|sum)$", "", name) for name in re.findall(r"\bcuzk_\w+", text)}

    served = named(busy.by_http)
    assert named((ROOT / "docs" / "metrics.md").read_text()) == served
    assert named(ALERTS.read_text()) < served
    for bound in re.findall(r'le="(.*?)"', ALERTS.read_text()):
        assert ("cuzk_proof_duration_seconds_bucket", "winning-post", bound) in samples(busy.idle)


def test_promtool_accepts_the_metrics(busy):
    assert promtool("check", "metrics", input=busy.by_http) == ""


async def test_the_endpoint_needs_no_grpc(tmp_path, stage):
    async with open_node(settings_for(tmp_path, metrics__listen="127.0.0.1:0"), FAKE) as node:
        assert samples(await asyncio.to_thread(scrape, node.metrics))["cuzk_state", "starting"] == 1
    with pytest.raises(OSError, match="refused"):
        scrape(node.metrics)


STEADY, ONE_MORE = "0x30", "0x20 1x10"
WINNING = 'cuzk_proof_duration_seconds_bucket{kind="winning-post", le="5.0"}'
# For each alert, its series with their values by the minute: when all is well, and when it is not.
SYMPTOMS = {
    "CuzkDown": {'up{job="cuzk"}': ("1x30", "0x30")},
    "CuzkRelayDown": {"cuzk_relay_up": ("1x29 0", "0x30")},
    "CuzkCannotProve": {
        'cuzk_faults{cause="no_winning_key"}': ("0x29 1", "1x30"),
        'cuzk_faults{cause="relay"}': ("1x30", "0x30"),
    },
    "CuzkDeviceDown": {'cuzk_device_up{device="gpu 0"}': ("1x29 0", "0x30")},
    "CuzkWorkerHung": {"cuzk_hangs_total": (STEADY, ONE_MORE)},
    "CuzkDevelopmentKeys": {"cuzk_development_keys": ("0x30", "1x30")},
    "CuzkPostFailed": {'cuzk_proofs_failed_total{kind="window-post", fault="input"}': (STEADY, ONE_MORE)},
    "CuzkSealingFailed": {'cuzk_proofs_failed_total{kind="porep", fault="proof"}': (STEADY, ONE_MORE)},
    "CuzkPostRefused": {
        'cuzk_jobs_refused_total{kind="winning-post", reason="unavailable"}': (STEADY, ONE_MORE)
    },
    "CuzkJobRefused": {'cuzk_jobs_refused_total{kind="unknown", reason="input"}': (STEADY, ONE_MORE)},
    "CuzkPostCallDropped": {'cuzk_calls_dropped_total{kind="window-post"}': (STEADY, ONE_MORE)},
    "CuzkCallDropped": {'cuzk_calls_dropped_total{kind="porep"}': (STEADY, ONE_MORE)},
    "CuzkPaused": {'cuzk_state{state="paused"}': ("0x20 1x10", "1x30")},
    "CuzkDeadlineMissed": {'cuzk_missed_deadlines_total{kind="snap"}': (STEADY, ONE_MORE)},
    "CuzkWinningPostSlow": {
        'cuzk_proof_duration_seconds_count{kind="winning-post"}': (ONE_MORE, ONE_MORE),
        WINNING: (ONE_MORE, STEADY),
    },
    "CuzkStalled": {
        'cuzk_queue_depth{kind="porep"}': ("0x30", "0x30"),
        'cuzk_running_jobs{kind="porep"}': ("1x30", "1x30"),
        'cuzk_proofs_completed_total{kind="porep"}': ("0+1x30", STEADY),
    },
    "CuzkHostMemoryOverBudget": {
        "cuzk_host_memory_used_bytes": ("9x30", "11x30"),
        "cuzk_host_memory_budget_bytes": ("10x30", "10x30"),
    },
    "CuzkGpuHot": {'cuzk_gpu_temperature_celsius{device="gpu 0"}': ("70x30", "90x30")},
}


def test_the_docs_have_every_alert_and_even_tables():
    text = (ROOT / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"Cuzk\w+", text)) == set(SYMPTOMS)
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        assert len({row.count("|") for row in table.splitlines()}) == 1, table


def test_each_alert_fires_on_its_symptom_alone(tmp_path):
    def case(alert, is_ill):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * is_ill
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": both[is_ill]} for name, both in SYMPTOMS[alert].items()
            ],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing}],
        }

    assert f"SUCCESS: {len(SYMPTOMS)} rules found" in promtool("check", "rules", ALERTS)
    cases = [case(alert, is_ill) for alert in SYMPTOMS for is_ill in (False, True)]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "tests.yml")
