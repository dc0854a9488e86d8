"""What the screen says when things are wrong, strange or unknown."""

import re
import subprocess
import sys
from random import Random

import msgspec
import pytest
from msgspec.structs import replace
from support.scenes import GIB, NOW, announce, gpu, idle, loaded, porep
from support.screens import screen, showing, state_of, strips
from textual.widgets import Static

from cuzk_tui.dashboard import symbols
from cuzk_tui.dashboard.drawing import duration
from engine.jobs.messages import Bottleneck, Card, KeyStatus, Notice, Span, StandingFault, State
from engine.telemetry.local_monitor import occupied_device

HOSTILE = "[bold]x[/]\x1b[2J\n\u202e[@click=app.quit]"
AS_TEXT = r"[bold]x[/]\x1b[2J\n\u202e[@click=app.quit]"


def lane(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"│ {name} "))


@pytest.mark.heavy
async def test_words_from_a_message_stay_text():
    job = porep(1, id=HOSTILE, state=State.FAILED, error=HOSTILE, finished=NOW, started=NOW)
    status = replace(
        loaded(),
        jobs=[job, porep(2, id=f"{HOSTILE}2")],
        notices=[Notice(NOW, "error", HOSTILE)],
        spans=[Span(HOSTILE, 0, "ntt", HOSTILE, NOW - 60, NOW)],
        bottleneck=Bottleneck(HOSTILE, HOSTILE, HOSTILE),
    )
    async with showing(state_of(status)) as pilot:
        for keys in ([], ["c"], ["y"], ["p"], ["escape", "down", "enter"], ["escape", "slash", *"[/]"]):
            await screen(pilot)
            await pilot.press(*keys)
            text = await screen(pilot)
            assert AS_TEXT in text
            assert text.replace("\n", "").isprintable()
        assert "5 Jobs  /[/]" in text


async def test_a_standing_fault_is_shown():
    fault = StandingFault("budget", f"{HOSTILE} winning-32g needs {'more ' * 100}")
    async with showing(state_of(replace(idle(), faults=[fault]))) as pilot:
        text = await screen(pilot)
        assert "1 FAULT " in text
        assert "✗ [bold]x[/]" in text


async def test_malformed_messages_are_counted_and_change_nothing():
    state = state_of(loaded())
    async with showing(state) as pilot:
        before = await screen(pilot)
        for name in ("status", "online", "events", "replies", "jobs/x"):
            for payload in (b"\xff", b"{", b"null", b'{"state": 1}', b"[" * 100_000):
                state.take(f"cuzk/prover-1/{name}", payload)
        for topic in ("cuzk", "cuzk/prover-1", "other/prover-1/status", "cuzk/prover-1/status/more"):
            state.take(topic, b"{")
        after = await screen(pilot)
    assert "! 25 malformed" in after
    assert after.splitlines()[1:] == before.splitlines()[1:]


def distorted(value, rng):
    """Replaces some numbers with extreme ones of the same type, so that the message is still well formed."""
    if isinstance(value, dict):
        return {key: distorted(item, rng) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [] if isinstance(value, list) and rng.random() < 0.1 else [distorted(v, rng) for v in value]
    if type(value) in (int, float) and rng.random() < 0.1:
        return rng.choice([0, -1, 10**18, 10**400] if type(value) is int else [0, -1, 1e308, -1e308, 1e-320])
    return value


@pytest.mark.parametrize("size", [(160, 48), (30, 8)])
@pytest.mark.heavy
async def test_absurd_figures_do_not_end_it(size):
    state, rng = state_of(loaded()), Random(0)
    async with showing(state, size) as pilot:
        for key in ["left", "space", "s", "s", "s", "3", "7", "0", "enter", "x"]:
            await pilot.press(key)
            for _ in range(8):
                status = distorted(msgspec.to_builtins(loaded()), rng)
                state.take("cuzk/prover-1/status", msgspec.json.encode(status))
                pilot.app.redraw()
                assert not any(
                    "Internal error" in str(text.content) for text in pilot.app.screen.query(Static)
                )
        announce(state, loaded())
        await pilot.press("escape")
        assert "prover-1  ● ready" in await screen(pilot)
    assert state.malformed < 20


async def test_silence_and_absence_are_shown_with_their_age():
    state = state_of()
    async with showing(state) as pilot:
        assert "No node is on this broker  Start one with `cuzk serve`" in await screen(pilot)
        announce(state, loaded())
        state.clock.now += 90
        text = await screen(pilot)
        assert "prover-1 is silent  Its last status is 1m30s old" in text
        assert "GPUs  as of 1m30s ago" in text
        assert "on time" not in text
        state.take("cuzk/prover-1/online", b'{"online": false}')
        assert "prover-1 is offline  Its last status is 1m30s old" in await screen(pilot)
        await pilot.press("d")
        assert "Drain prover-1?" not in await screen(pilot)


async def test_readings_that_a_card_lacks_are_not_zero():
    device = replace(gpu(), card=Card("GPU-0"), history=[])
    async with showing(state_of(replace(loaded(), devices=[device], dev=False))) as pilot:
        text = await screen(pilot)
    assert "– busy  – W  – °C" in text
    assert "DEVELOPMENT" not in text


@pytest.mark.parametrize(
    ("history", "answer", "sentence"),
    [
        ([0.1] * 20 + [0.9] * 10, "✓ the GPU itself", "The GPU is 90% busy, as it should be."),
        (
            [1.0] * 20 + [0.3] * 10,
            "▲ the GPU, underused",
            "has work, but was only 30% busy over the last 10 s.",
        ),
        ([], "? the GPU, use unknown", "There is no reading of its use."),
    ],
)
async def test_a_device_with_work_is_called_busy_only_if_it_measures_so(history, answer, sentence):
    device, limit = replace(gpu(), history=history), occupied_device("GPU", [history])
    async with showing(state_of(replace(loaded(), devices=[device], bottleneck=limit))) as pilot:
        text = await screen(pilot)
    assert f"Limit {answer}" in text
    assert sentence in text


@pytest.mark.heavy
async def test_a_shortage_names_its_setting_and_a_key_its_progress():
    key = KeyStatus("porep-32g", "loading", 10 * GIB, 30 * GIB, 4 * GIB, 1, "Making parameters", 0.43)
    limit = Bottleneck("memory", "The GPU waits for memory for the next partition.", "memory.gpu")
    status = replace(loaded(), devices=[replace(gpu(), keys=[key])], bottleneck=limit)
    async with showing(state_of(status)) as pilot:
        text = await screen(pilot)
    for words in (
        "▲ memory · memory.gpu",
        "┏━ Queue",
        "Raise the setting memory.gpu",
        "key of porep-32g 43%",
    ):
        assert words in text
    assert re.search("Making parameters ━+┄+ +43%", text)
    assert "streams 30.0 GiB pinned, 4.0 GiB from file" in text


@pytest.mark.heavy
async def test_a_key_whose_share_stands_still_is_seen_to_be_at_work():
    key = KeyStatus("porep-2k", "loading", GIB, 0, 0, 1, "Making parameters", 0)
    status = replace(loaded(), devices=[replace(gpu(), keys=[key], history=[0.98])])
    async with showing(state_of(status, replace(status, time=NOW + 72))) as pilot:
        text = await screen(pilot)
    for words in ("key of porep-2k 0%, 1m12s", "seen at work for 1m12s, gpu 0 98% busy", "it computes first"):
        assert words in text


@pytest.mark.heavy
async def test_figures_that_are_not_live_fade():
    def brightness(pilot):
        part = next(part for strip in strips(pilot) for part in strip if "sector-1044" in part.text)
        return sum(part.style.color.triplet)

    state = state_of(loaded())
    async with showing(state) as pilot:
        await screen(pilot)
        live = brightness(pilot)
        state.disconnected("Connection refused")
        await screen(pilot)
        assert brightness(pilot) < 0.8 * live


@pytest.mark.parametrize(
    ("changes", "answer", "cell"),
    [
        ({"deadline": NOW + 30, "estimate": NOW + 10}, "✓ 1 on time · 20s to spare", "✓ 30s"),
        ({"deadline": NOW + 30, "estimate": NOW + 45}, "✗ 1 of 1 late · by 15s", "! 30s"),
        ({"deadline": NOW + 30}, "? 1 with no estimate yet", "? 30s"),
        ({"deadline": NOW - 12, "estimate": NOW - 20}, "✗ 1 of 1 late · by 12s", "✗ late"),
    ],
)
async def test_deadlines(changes, answer, cell):
    async with showing(state_of(replace(idle(), queued=1, jobs=[porep(1, **changes)])), (80, 24)) as pilot:
        text = await screen(pilot)
    assert f"Urgent  {answer}" in text
    assert cell in next(line for line in text.splitlines() if "sector-1" in line)


@pytest.mark.parametrize(("size", "cell"), [((80, 24), "Σ joining"), ((160, 48), "Σ aggregating")])
async def test_a_job_that_aggregates_says_so(size, cell):
    job = porep(1, state=State.RUNNING, partitions=["done"] * 13, stage="aggregation")
    async with showing(state_of(replace(idle(), running=1, jobs=[job])), size) as pilot:
        text = await screen(pilot)
    assert cell in next(line for line in text.splitlines() if "sector-1" in line)


async def test_the_timeline_counts_overlap_once_and_tells_idle_from_unknown():
    times = [(-40, -30), (-35, -30), (-10, 0)]
    spans = [Span("a", n, "ntt", "cpu compute", NOW + a, NOW + b) for n, (a, b) in enumerate(times)]
    async with showing(state_of(replace(idle(), spans=spans)), (81, 24)) as pilot:
        await pilot.press("2")
        drawn = lane(await screen(pilot), "cpu compute")
    assert drawn == f"│ cpu compute {' ' * 20}███a #0███{'·' * 20}███a #2███  50% │"


@pytest.mark.heavy
async def test_with_no_colour_nothing_has_any(monkeypatch):
    def colours(pilot):
        styles = [part.style for strip in strips(pilot) for part in strip if part.style]
        return {c for style in styles for c in (style.color, style.bgcolor) if c and not c.is_default}

    monkeypatch.delenv("NO_COLOR", raising=False)
    async with showing(state_of(loaded())) as pilot:
        coloured = await screen(pilot)
        assert len(colours(pilot)) > 10
    monkeypatch.setenv("NO_COLOR", "1")
    async with showing(state_of(loaded())) as pilot:
        plain = await screen(pilot)
        assert colours(pilot) == set()
    assert "┏━ 5 Jobs" in plain
    assert plain.splitlines()[:20] == coloured.splitlines()[:20]


def test_no_two_states_share_a_glyph():
    for states in (symbols.STEPS, symbols.STATES):
        assert len({glyph for glyph, _, _ in states.values()}) == len(states)


def test_partitions_that_do_not_fit_are_counted():
    assert symbols.partitions(["done"] * 40 + ["device"] * 4 + ["queue"] * 82, 19).plain == "●40 ◆4 ○82"


def test_durations():
    given = [-1, 0.26, 9.96, 59.6, 3599.6, 86400 * 3, 1e300]
    assert list(map(duration, given)) == ["0.0s", "0.3s", "10s", "1m00s", "1h00m", "3d00h", "11574d"]


@pytest.mark.heavy
def test_it_needs_no_cuda_and_other_commands_do_not_load_it():
    code = (
        "import sys; sys.modules.update(cupy=None, cuda=None); import cuzk_tui.main;"
        "assert 'textual' not in sys.modules; import cuzk_tui.dashboard.app"
    )
    assert subprocess.run([sys.executable, "-P", "-c", code], check=False).returncode == 0
