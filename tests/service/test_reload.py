"""Changing the settings of a running engine."""

import functools
import json
import os
import shutil
import signal
from contextlib import asynccontextmanager

import pytest
from fleet.hosts import Hosts
from msgspec.structs import replace
from support.circom import (
    BLS12381,
    BN128,
    PUBLIC,
    SEGMENT,
    SIGNALS,
    zkey_with_a_bit_flipped,
    zkey_with_other_constraints,
)
from support.engines import devices, until
from support.fakes import FAKE, GIB, fake_proof, scripted

from engine.circom.documents import read_proof_document, read_public, read_verification_key
from engine.config import Memory, SettingsSource
from engine.errors import InputError, UnavailableError
from engine.groth16.verify import verify
from engine.jobs.orders import Reloaded
from engine.jobs.requests import Inline, Request
from engine.pipeline.engine import Engine

pytestmark = pytest.mark.heavy

SOLVENT = '[circuits.solvent]\nzkey = "key.zkey"\nwasm = "circuit.wasm"'


def write(folder, text):
    (folder / "config.toml").write_text(
        f'dev = true\nstate = "state"\npipeline.synthesis_workers = 1\n{text}'
    )


@asynccontextmanager
async def configured(folder, text="", classes=FAKE, backend="cpu"):
    """Gives an engine, and a function that reloads it with another config."""

    async def reload(text):
        write(folder, text)
        return await engine.reloader.reload()

    write(folder, text)
    source = SettingsSource(folder / "config.toml", {"backend": backend})
    async with Engine(source.read(), classes) as engine:
        engine.reloader.read = source.read_again
        await engine.ready()
        yield engine, reload


def install(folder, fixture):
    for file, name in ((fixture.zkey, "key.zkey"), (fixture.wasm, "circuit.wasm")):
        shutil.copy(file, folder / "new")
        (folder / "new").replace(folder / name)


async def waiting_reason(engine, id, words):
    await until(lambda: any(job.id == id and words in (job.waiting or "") for job in engine.list_jobs(9)))


async def test_what_can_change_is_applied_and_the_rest_is_named(tmp_path, stage):
    async with configured(tmp_path) as (engine, reload):
        text = 'backend = "cuda"\npreload = ["wpost-2k"]\njobs.max_queued = 1\npipeline.batch = 2\n'
        text += 'mqtt.password = "s3cret"'
        later = ["pipeline.batch", "mqtt.password"]
        assert await reload(text) == Reloaded(["preload", "jobs.max_queued"], [], later)
        assert (engine.settings.backend, engine.settings.pipeline.batch) == ("cpu", 4)
        assert "s3cret" not in repr(engine.status())
        await until(lambda: engine.is_loaded("wpost-2k"))
        stage.set("hold compute")
        await engine.submit(scripted("first"))
        with pytest.raises(UnavailableError, match="limit of 1 jobs"):
            await engine.submit(scripted("second"))
        assert await reload(text) == Reloaded([], [], later)
        assert await reload("") == Reloaded(["preload", "jobs.max_queued"], [], [])
        assert not engine._executor._admission.preloaded
        await engine.submit(scripted("second"))


async def test_after_any_error_all_the_old_settings_stay(tmp_path, stage):
    install(tmp_path, BN128)
    (tmp_path / "damaged.zkey").write_bytes(zkey_with_a_bit_flipped(9, 10 * 64))
    errors = {
        SOLVENT.replace("key.zkey", "damaged.zkey"): "damaged.zkey: damaged: H point 10 is not on the curve",
        "memory.host = ": "not valid TOML",
        'memory.hots = "8GiB"': "Did you mean memory.host",
        'preload = ["wpost-2"]': "preload: .*wpost-2k",
        SOLVENT.replace("key.zkey", "typo.zkey"): "circuits.solvent: .*typo.zkey",
        SOLVENT.replace("circuit.wasm", "typo.wasm"): "circuits.solvent: .*typo.wasm",
        SOLVENT.replace("circuit.wasm", str(SEGMENT.wasm)): "segment.wasm: is for another circuit",
        SOLVENT.replace("solvent", "porep-2k"): "name of a Filecoin circuit",
    }
    async with configured(tmp_path, SOLVENT) as (engine, reload):
        before = engine.settings, engine.catalog
        for text, error in errors.items():
            with pytest.raises(InputError, match=f"the old settings stay: .*{error}"):
                await reload(f"jobs.max_queued = 1\n{text}")
        (tmp_path / "key.zkey").write_bytes(b"half a copy")
        with pytest.raises(InputError, match=r"circuits\.solvent"):
            await reload(SOLVENT)
        (tmp_path / "config.toml").unlink()
        with pytest.raises(InputError, match=r"config\.toml"):
            await engine.reloader.reload()
        os.mkfifo(tmp_path / "config.toml")
        with pytest.raises(InputError, match="is a pipe"):
            await engine.reloader.reload()
        assert (engine.settings, engine.catalog) == before
        assert engine.status().notices[-1].text.startswith("Cannot reload, so the old settings stay")


@pytest.mark.parametrize(("backend", "setting"), [("cpu", "memory.host"), ("cuda", "memory.gpu")])
async def test_a_budget_is_lowered_and_raised_under_load(tmp_path, stage, backend, setting):
    stage.set("sizes", {name: {"tables": 2 * GIB} for name in ("wpost-2k", "wpost-8m")})
    async with configured(tmp_path, f'{setting} = "4GiB"', backend=backend) as (engine, reload):
        stage.set("hold compute")
        await engine.submit(scripted("running"))
        await until(lambda: stage.read("batch"))
        await engine.submit(scripted("waiting", "wpost-8m"))
        await waiting_reason(engine, "waiting", "would be in use")
        assert (await reload(f'{setting} = "2GiB"')).applied == [setting]
        await waiting_reason(engine, "waiting", "needs at least")
        stage.clear("hold compute")
        assert (await engine.result("running")).proof == fake_proof("running")
        await until(lambda: not devices(engine)[0].keys)
        await engine.submit(scripted("small", "porep-2k"))
        assert (await engine.result("small")).proof == fake_proof("small")
        await reload(f'{setting} = "4GiB"')
        assert (await engine.result("waiting")).proof == fake_proof("waiting")


async def test_a_circuit_is_added_replaced_and_removed(tmp_path):
    job = Request("circom", [Inline(json.dumps(SIGNALS).encode())], {"circuit": "solvent"}, id="same")

    async def assert_proves_under(fixture):
        report = await engine.result((await engine.submit(job)).id)
        key = read_verification_key(fixture.vk.read_bytes())
        verify(key, read_public(report.public_file), read_proof_document(report.proof_file))

    async with configured(tmp_path, classes=None) as (engine, reload):
        install(tmp_path, BN128)
        assert await reload(SOLVENT) == Reloaded(["circuits"], [], [])
        await assert_proves_under(BN128)

        # This adds a custom section with no name and no content.
        (tmp_path / "circuit.wasm").write_bytes(BN128.wasm.read_bytes() + b"\0\1\0")
        assert await reload(SOLVENT) == Reloaded(["circuits"], [], [])
        assert engine.catalog.unusable_circuits() == {}

        install(tmp_path, BLS12381)
        assert await reload(SOLVENT) == Reloaded([], ["solvent"], [])
        await assert_proves_under(BLS12381)

        assert await reload("") == Reloaded(["circuits"], [], [])
        assert not engine.is_loaded("solvent")
        assert "no circom circuit" in (await engine.result((await engine.submit(job)).id)).error


async def test_a_fault_that_only_a_proof_shows_stands_until_a_sound_copy_is_reloaded(tmp_path):
    job = Request("circom", [Inline(json.dumps(SIGNALS).encode())], {"circuit": "solvent"})
    install(tmp_path, BN128)
    (tmp_path / "key.zkey").write_bytes(zkey_with_other_constraints())
    async with configured(tmp_path, SOLVENT, classes=None) as (engine, reload):
        assert "does not satisfy" in (await engine.prove_transient(job)).error
        await engine.readiness.check()
        (fault,) = engine.status().faults
        assert (fault.cause, fault.circuit, "does not satisfy" in fault.text) == ("circuit", "solvent", True)

        key_id = engine.catalog.key_id("solvent")
        install(tmp_path, BN128)
        assert await reload(SOLVENT) == Reloaded([], ["solvent"], [])
        await engine.readiness.check()
        assert not engine.status().faults
        report = await engine.prove_transient(job)
        assert (report.public, report.key_id) == (PUBLIC, key_id)


async def test_a_key_is_not_taken_from_a_running_job(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.pipeline.reload.KEY_WAIT_SECONDS", 0.1)
    install(tmp_path, BN128)
    async with configured(tmp_path, SOLVENT, classes=None) as (engine, reload):
        (device,) = devices(engine)
        os.kill(pid := device.worker.pid, signal.SIGSTOP)
        await engine.submit(
            Request("circom", [Inline(json.dumps(SIGNALS).encode())], {"circuit": "solvent"}, id="job")
        )
        await waiting_reason(engine, "job", "to size solvent")
        with pytest.raises(InputError, match="the key of solvent is in use"):
            await reload("")
        os.kill(pid, signal.SIGCONT)
        assert (await engine.result("job")).public == PUBLIC


async def test_a_coordinator_takes_a_budget_and_has_its_workers_preload(tmp_path, stage):
    with Hosts(tmp_path) as hosts:
        async with hosts.coordinator(hosts.worker("w")) as engine:
            changes = {"preload": ["wpost-2k"], "memory": Memory(host=2 * GIB)}
            engine.reloader.read = functools.partial(replace, engine.settings, **changes)
            assert (await engine.reloader.reload()).applied == ["preload", "memory.host"]
            assert engine.status().host.budget_bytes == 2 * GIB
            await until(lambda: engine.is_loaded("wpost-2k"))
