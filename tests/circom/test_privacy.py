"""Nothing that cuzk publishes or leaves behind gives away a private input, or lets a reader test guesses."""

import base64
import hashlib
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import msgspec
import psutil
import pytest
from msgspec.structs import replace
from support.circom import BN128, INPUT, SIGNALS
from support.command import CUZK, cuzk
from support.engines import PATIENCE, settings_for, until
from support.fakes import FAKE, scripted
from support.services import open_files, wait_for
from support.stores import opened

from engine.config import CircuitFiles
from engine.errors import InputError
from engine.jobs.digests import Digests
from engine.jobs.messages import State
from engine.jobs.payload import hash_inputs
from engine.jobs.requests import Inline, Request, split_document, to_document, to_request
from engine.pipeline.engine import Engine
from engine.service.mqtt.client import connect
from engine.service.node import open_node

SECRET = json.dumps(SIGNALS).encode()
CONFIG = f'[circuits.solvent]\nzkey = "{BN128.zkey}"\nwasm = "{BN128.wasm}"\n'


def job(data=SECRET, **fields):
    return Request("circom", [Inline(data)], {"circuit": "solvent"}, **fields)


def guessable(data):
    """What a reader could compute from a right guess."""
    return [
        hash_inputs(job(data), None).digest()[:16].encode(),
        hashlib.sha256(data).hexdigest()[:16].encode(),
    ]


def assert_hidden(published, *inputs):
    for data in inputs:
        assert not any(text in published for text in (data, base64.b64encode(data), *guessable(data)))


def all_under(folder):
    return b"".join(bytes(path) + path.read_bytes() for path in folder.rglob("*") if path.is_file())


async def test_a_private_digest_is_the_store_s_own_and_a_public_one_is_everyone_s(tmp_path):
    payloads, seen = [hash_inputs(request, None) for request in (job(), scripted("a"))], []
    for name in ("one", "one", "other"):
        async with opened(tmp_path / name) as store:
            seen.append([store.digests.of(payload) for payload in payloads])
    assert seen[0] == seen[1]
    assert seen[0][0] != seen[2][0]
    assert seen[0][1] == seen[2][1] == payloads[1].digest()


def test_the_user_s_key_lasts_is_private_and_is_not_required(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert Digests.of_user() == Digests.of_user()
    assert (tmp_path / "cuzk" / "digest.key").stat().st_mode & 0o077 == 0
    (tmp_path / "cuzk" / "digest.key").write_bytes(bytes(192))
    with pytest.raises(InputError, match=r"digest\.key: is damaged"):
        Digests.of_user()
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    assert Digests.of_user() != Digests.of_user()


@pytest.mark.parametrize("kind", [{"kind": "circom", "circuit": "solvent"}, {"kind": "porep"}], ids=str)
@pytest.mark.parametrize("folders", [None, [], [Path("/")]], ids=str)
def test_an_input_that_is_mistaken_for_a_path_is_not_quoted(kind, folders):
    encodings = (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes, bytes.hex, bytes)
    for data in (SECRET, b'{"price": 4217}', b'{"a": "b.json"}', b"\xff\xff" + SECRET * 20):
        for encode in encodings:
            text = os.fsdecode(encode(data)).encode(errors="ignore").decode()
            request = to_request(
                split_document(json.dumps(kind | {"inputs": [text]}).encode()), Path("/jobs")
            )
            with pytest.raises(InputError, match=r'^inputs\[0\], .*{"base64": …}') as raised:
                hash_inputs(request, folders)
            most = 5 if kind["kind"] == "circom" else 13
            shown = str(raised.value).partition("…}")[2].rpartition(": ")[0]
            assert not any(text[at : at + most] in shown for at in range(len(text) - most + 1))


def test_a_missing_file_is_still_named(tmp_path):
    with pytest.raises(InputError, match=f"^{tmp_path}/my input.json: No such file"):
        hash_inputs(Request("circom", [tmp_path / "my input.json"]), None)


@pytest.mark.heavy
async def test_a_node_publishes_nothing_to_test_guesses_with_and_sending_again_is_still_one_job(tmp_path):
    settings = settings_for(tmp_path, backend="cpu", node="private")
    settings, heard = replace(settings, circuits={"solvent": CircuitFiles(BN128.zkey, BN128.wasm)}), []
    results = []
    for _ in range(2):
        async with open_node(settings) as node, connect(settings, PATIENCE) as client:
            node.engine.listen(heard.append)
            results.append(await client.result((await client.submit(job())).id))
            assert await client.submit(Request("circom", job().inputs, job().fields)) == results[0]
            refused = await client.submit(job(SECRET + b" ", id=results[0].id))
            assert (refused.state, "another payload" in refused.error) == (State.REFUSED, True)
            node.engine.pause()
            paused = await client.submit(job(SECRET + b" "))
            assert (paused.state, "paused" in paused.error) == (State.REFUSED, True)
            heard += [refused, paused, node.engine.status()]
    assert (results[0].state, results[1]) == (State.DONE, results[0])
    assert_hidden(msgspec.json.encode(heard), SECRET, SECRET + b" ")


@pytest.mark.heavy
async def test_a_temporary_engine_keeps_inputs_in_memory_and_few_descriptors(tmp_path, stage):
    stage.set("hold compute")
    async with Engine(settings_for(tmp_path, backend="cpu"), FAKE, is_temporary=True) as engine:
        for number in range(200):
            padded = Inline(scripted(id := f"job-{number}").inline[0].ljust(2**16))
            await engine.submit(Request("porep", [padded], id=id))
        await until(lambda: stage.read("batch"))
        names = open_files(os.getpid())
        assert 0 < sum("cuzk-input" in name for name in names) < 20
        assert not (tmp_path / "state").exists()


@pytest.mark.heavy
def test_a_batch_that_is_killed_leaves_no_input_and_its_rerun_keeps_the_ids(tmp_path):
    (home := tmp_path / "written").mkdir()
    (tmp_path / "config.toml").write_text(CONFIG)
    inputs = [SECRET + b" " * number for number in range(30)]
    (tmp_path / "jobs").write_bytes(b"\n".join(to_document(job(data)) for data in inputs))
    arguments = ["batch", tmp_path / "jobs", "--out", home / "out", "--config", tmp_path / "config.toml"]
    environment = os.environ | {"TMPDIR": str(home), "XDG_STATE_HOME": str(home)}
    with subprocess.Popen([*CUZK, *arguments], env=environment) as process:
        wait_for(lambda: list(home.glob("out/*.proof")))
        family = [batch := psutil.Process(process.pid), *batch.children()]
        assert all(member.rlimit(resource.RLIMIT_CORE)[0] in (0, 1) for member in family)
        process.send_signal(signal.SIGKILL)
    assert_hidden(all_under(home), *inputs)
    proved = len(list(home.glob("out/*.proof")))
    summary = json.loads(cuzk(*arguments, "--json", env=environment).stdout)
    assert (summary["skipped"], summary["done"]) == (proved, len(inputs) - proved)
    assert_hidden(all_under(home), *inputs)


@pytest.mark.heavy
def test_prove_writes_no_input_from_a_pipe(tmp_path):
    (home := tmp_path / "written").mkdir()
    (tmp_path / "config.toml").write_text(CONFIG)
    command = [*CUZK, "prove", "/dev/stdin", "-o", home / "proof", "--config", tmp_path / "config.toml"]
    # No worker starts while the command lives, so the job is still open when it is killed.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time\nparent = os.getppid()\n"
        "while 'engine.processes' in sys.orig_argv and os.getppid() == parent != 1: time.sleep(0.05)"
    )
    environment = os.environ | {"TMPDIR": str(home), "XDG_STATE_HOME": str(home), "PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as process:
        process.stdin.write(to_document(job(INPUT.read_bytes().ljust(2**16))))
        process.stdin.close()
        wait_for(lambda: any("cuzk-input" in name for name in open_files(process.pid)))
        process.send_signal(signal.SIGKILL)
    assert list(home.iterdir()) == []
