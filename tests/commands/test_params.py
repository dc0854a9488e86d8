"""`cuzk params` against a gateway on loopback. Random bytes stand under the published names."""

import hashlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.command import cuzk, refusal

from cuzk_tui.main import main
from engine import download
from engine.filecoin import fetch
from engine.filecoin.fetch import choose_gateways, published_files
from engine.filecoin.parameters import PUBLISHED, file_digest
from engine.progress import silent

NAME = "wpost-2k"
VK, PARAMS = random.Random(1).randbytes(3000), random.Random(2).randbytes(300_000)


class Gateway(BaseHTTPRequestHandler):
    """The server's `faults` say how its next answers about the proving key go wrong."""

    def do_GET(self):
        server, cid = self.server, self.path.rpartition("/")[2]
        server.paths.append(self.path.removesuffix(cid))
        data, start = server.files[cid], int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        fault = None
        if data is not VK:
            server.starts.append(start)
            fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int) or start >= len(data):
            self.send_response(fault or 416)
            self.send_header("Location", self.path)
            self.end_headers()
            return
        faults = (fault or "").split()
        start = 0 if "whole" in faults else start + ("late" in faults)
        total = 2**60 if "huge" in faults else len(data)
        self.send_response(200 if "whole" in faults else 206)
        self.send_header("Content-Range", f"bytes {start}-{total - 1}/{total}")
        self.send_header("Content-Length", total - start)
        self.end_headers()
        self.wfile.write(data[start : start + 1000 if {"cut", "stall"} & set(faults) else None])
        if "stall" in faults:
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def gateway(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.files, server.starts, server.faults, server.paths = {}, [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/ipfs/"
        for file, data in ((PUBLISHED[NAME].vk, VK), (PUBLISHED[NAME].params, PARAMS)):
            server.files[file.cid] = data
            monkeypatch.setattr(file, "digest", hashlib.blake2b(data).hexdigest()[:32])
        monkeypatch.setenv("IPFS_GATEWAY", server.url)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(download, "PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def key(tmp_path):
    return published_files(tmp_path / "keys", [NAME])[1]


@pytest.fixture
def params(key, monkeypatch, capsys):
    """Runs the command in this process, where the digests are those of the gateway's files."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cuzk", "params", *arguments, "--params", str(key.path.parent)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=ended.value.code, stdout=stdout, stderr=stderr)

    key.path.parent.mkdir()
    return run


def states(result, status=0):
    assert result.returncode == status, result.stderr
    return [entry["state"] for entry in json.loads(result.stdout)]


def test_list_shows_what_is_present_and_missing(key, params):
    key.partial.write_bytes(PARAMS[:2048])
    key.path.with_suffix(".vk").write_bytes(VK)
    folder, *rows = cuzk("params", "list", "--params", key.path.parent).stdout.splitlines()
    assert (folder, len(rows)) == (str(key.path.parent), 41)
    assert [row.split() for row in rows if "missing" not in row] == [
        [NAME, "vk", "present", "2.9", "KiB"],
        [NAME, "params", "partial", "2.0", "KiB"],
    ]
    listed = json.loads(params("list", "32GiB", "porep-32g", "--json").stdout)
    assert [entry["circuit"] for entry in listed[::2]] == [
        "porep-32g",
        "winning-32g",
        "wpost-32g",
        "snap-32g",
    ]
    assert "Did you mean porep-32g?" in refusal(params("list", "porep32g"))


def test_fetch_and_list_advise_preparing_where_that_pays(key, params, monkeypatch):
    assert "prepare" not in params("fetch", NAME).stderr
    monkeypatch.setattr("engine.filecoin.prepared.is_worth_preparing", lambda circuit: True)
    assert f"Run `cuzk params prepare {NAME} --no-dev --params " in params("fetch", NAME).stderr
    assert states(params("list", NAME, "--json")) == ["present", "present", "missing"]


def test_check_tells_good_from_wrong_and_missing(key, params):
    assert "has no keys" in refusal(params("check"), 1)
    assert states(params("fetch", NAME, "--vk-only", "--json")) == ["fetched"]
    assert (
        states(params("check", "--json")) == states(params("check", NAME, "--vk-only", "--json")) == ["good"]
    )
    assert states(params("check", NAME, "--json"), 1) == ["good", "missing"]
    for spoiled in (b"", PARAMS[:-1], PARAMS[::-1]):
        key.path.write_bytes(spoiled)
        result = params("check", "--json")
        assert states(result, 1) == ["good", "wrong"]
        assert f"`cuzk params fetch {NAME} --replace --params {key.path.parent}`" in refusal(result, 1)


def test_a_file_is_fetched_once_and_hashed_once(key, params, gateway):
    assert states(params("fetch", NAME, "--json")) == ["fetched"] * 2
    assert sorted(path.read_bytes() for path in key.path.parent.iterdir()) == sorted([VK, PARAMS])
    assert file_digest(key.path, lambda *_: pytest.fail("hashed again")) == key.digest
    assert states(params("fetch", NAME, "--json")) == ["good"] * 2
    assert gateway.starts == [0]


def test_progress_is_told_and_the_name_appears_last(key, gateway):
    seen = []
    key.fetch([gateway.url], lambda *told: seen.append((*told, key.path.exists())))
    assert (f"Fetching {NAME}.params", len(PARAMS), len(PARAMS), False) in seen
    assert seen[-1] == (f"Checking {NAME}.params", len(PARAMS), len(PARAMS), False)
    assert key.path.read_bytes() == PARAMS


@pytest.mark.parametrize(
    ("held", "faults", "starts"),
    [
        pytest.param(PARAMS[:5000], [], [5000], id="resumed"),
        pytest.param(PARAMS, [], [len(PARAMS)], id="whole but unnamed"),
        pytest.param(PARAMS[:5000], ["whole"], [5000], id="range ignored"),
        pytest.param(PARAMS[:5000], [302], [5000, 5000], id="redirected"),
        pytest.param(b"", ["cut"] * 4, [0, 1000, 2000, 3000, 4000], id="cut again and again"),
        pytest.param(b"", [503, 429], [0, 0, 0], id="busy"),
        pytest.param(bytes(5000), [], [5000, 0], id="spoiled start"),
        pytest.param(PARAMS + b"more", [], [len(PARAMS) + 4, 0], id="too long"),
    ],
)
def test_a_download_goes_on(key, params, gateway, held, faults, starts):
    key.partial.write_bytes(held)
    gateway.faults += faults
    assert states(params("fetch", NAME, "--json")) == ["fetched"] * 2
    assert (key.path.read_bytes(), key.partial.exists(), gateway.starts) == (PARAMS, False, starts)


def test_a_silent_connection_is_given_up(key, gateway, monkeypatch):
    monkeypatch.setattr(download, "SILENCE_SECONDS", 1)
    gateway.faults.append("stall")
    assert key.fetch([gateway.url], silent)
    assert (key.path.read_bytes(), gateway.starts[-1]) == (PARAMS, 1000)


@pytest.mark.parametrize(
    ("faults", "message", "kept"),
    [
        ([404], "the server answered 404", 0),
        (["cut", 503, 503], "the server answered 503. The 1,000 bytes so far are kept", 1000),
        (["whole cut"] * 3, "the connection was cut", 1000),
        (["cut", "late"], "another part of the file", 1000),
        (["cut", "huge"], "more bytes, and the disk has", 1000),
    ],
)
def test_a_failed_download_is_kept_for_the_next_run(key, params, gateway, faults, message, kept):
    gateway.faults += faults
    assert message in refusal(params("fetch", NAME), 1)
    assert (key.path.exists(), key.partial.exists()) == (False, kept > 0)
    assert states(params("fetch", NAME, "--json")) == ["good", "fetched"]
    assert gateway.starts[len(faults) :] == [kept]


def test_a_disk_that_fills_up_keeps_what_it_has(key, params, gateway):
    arguments = ("params", "fetch", NAME, "--vk-only", "--params", key.path.parent)
    result = cuzk(
        *arguments, under=["prlimit", "--fsize=1000"], env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert refusal(result, 1).endswith(".vk.partial: File too large")
    assert [path.read_bytes() for path in key.path.parent.iterdir()] == [VK[:1000]]
    assert states(params("fetch", NAME, "--json")) == ["fetched"] * 2


def test_a_wrong_download_never_gets_the_name(key, params, gateway):
    gateway.files[key.cid] = PARAMS[::-1]
    assert f"not the published {NAME}.params" in refusal(params("fetch", NAME), 1)
    assert [path.suffix for path in key.path.parent.iterdir()] == [".vk"]


def test_another_file_is_replaced_only_on_request_and_by_a_good_one(key, params, gateway):
    key.path.write_bytes(b"precious")
    assert "give --replace" in refusal(params("fetch", NAME))
    gateway.faults.append(404)
    assert "404" in refusal(params("fetch", NAME, "--replace"), 1)
    assert key.path.read_bytes() == b"precious"
    assert states(params("fetch", NAME, "--replace", "--json")) == ["good", "fetched"]
    assert key.path.read_bytes() == PARAMS


def test_a_link_is_not_written_through(key, params, tmp_path):
    key.partial.symlink_to(tmp_path / "elsewhere")
    assert "symbolic links" in refusal(params("fetch", NAME), 1)
    assert not (tmp_path / "elsewhere").exists()


def test_fetches_at_once_download_once(key, gateway):
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(lambda _: key.fetch([gateway.url], silent), range(3))) == [False, False, True]
    assert (key.path.read_bytes(), gateway.starts) == (PARAMS, [0])


def test_the_gateway_is_the_configured_one_or_that_of_filecoins_tools(params, gateway, monkeypatch, tmp_path):
    monkeypatch.setenv("IPFS_GATEWAY", "unusable")
    assert refusal(params("fetch", NAME)).startswith("cuzk: IPFS_GATEWAY: must be a URL")
    (tmp_path / "config.toml").write_text(f'gateway = "{gateway.url.rstrip("/")}"')
    assert (
        states(params("fetch", NAME, "--json", "--config", str(tmp_path / "config.toml"))) == ["fetched"] * 2
    )
    for url in (tmp_path.as_uri(), "http://", "http://[", gateway.url.replace("//", "//me:secret@"), " "):
        line = refusal(params("fetch", NAME, "--gateway", url))
        assert line.startswith("cuzk: gateway: must be a URL")
        assert "secret" not in line
    monkeypatch.delenv("IPFS_GATEWAY")
    assert choose_gateways(None) == [
        "https://filecoin-proofs.chainsafe.dev/ipfs/",
        "https://vault.ezpdpz.net/ipfs/",
    ]
    assert choose_gateways(gateway.url) == [gateway.url]


@pytest.mark.parametrize(
    ("faults", "starts"),
    [([404], [0, 0]), (["cut", 503, 503], [0, 1000, 1000, 1000])],
    ids=["lacks", "breaks"],
)
def test_the_second_gateway_goes_on_where_the_first_failed(key, gateway, faults, starts):
    gateway.faults += faults
    gateways = [first := gateway.url + "first/", second := gateway.url + "second/"]
    assert key.fetch(gateways, silent)
    assert gateway.paths == ["/ipfs/first/"] * len(faults) + ["/ipfs/second/"]
    assert (key.path.read_bytes(), gateway.starts, gateways) == (PARAMS, starts, [second, first])


def test_when_all_gateways_fail_each_is_named(params, gateway, monkeypatch):
    monkeypatch.setattr(fetch, "DEFAULT_GATEWAYS", (gateway.url + "first/", gateway.url + "second/"))
    monkeypatch.delenv("IPFS_GATEWAY")
    gateway.faults += [404, 403]
    line = refusal(params("fetch", NAME), 1)
    assert re.search("first/.* answered 404; .*second/.* answered 403$", line)


def test_the_environments_proxy_is_used(key, params, gateway, monkeypatch):
    """The gateway's server stands for the proxy too. A proxy is sent the whole URL, and a server the path."""
    monkeypatch.setenv("all_proxy", f"socks://127.0.0.1:{gateway.server_port}")
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{gateway.server_port}")
    for no_proxy in ("fd00::/8", "fd00::/8,127.0.0.1"):
        monkeypatch.setenv("no_proxy", no_proxy)
        assert key.fetch([gateway.url], silent)
        key.path.unlink()
    assert gateway.paths == [gateway.url, "/ipfs/"]
    monkeypatch.setenv("no_proxy", "fd00::/8")
    monkeypatch.setenv("http_proxy", f"gopher://me:secret@127.0.0.1:{gateway.server_port}")
    assert refusal(params("fetch", NAME), 1) == "cuzk: http_proxy: must be a URL such as http://proxy:3128"


# These are the system calls of go4.org/lock, with which Lotus and Curio take and release the lock.
LOTUS = """
import fcntl, os, sys
with open(sys.argv[1], "w") as file:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(print("must wait"))
    print("locked", flush=True)
    sys.stdin.read()
    os.remove(sys.argv[1])
"""


@contextmanager
def lotus_fetching(folder):
    command = [sys.executable, "-c", LOTUS, folder / "fetch.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lotus:
        yield lotus.stdout.readline().strip()


def test_a_file_that_lotus_is_downloading_is_not_called_wrong(key, params):
    key.path.with_suffix(".vk").write_bytes(VK)
    key.path.write_bytes(PARAMS[:5000])
    with lotus_fetching(key.path.parent):
        result = params("check", "--json")
    assert states(result, 1) == ["good", "downloading"]
    assert refusal(result, 1).endswith("Check again when it has finished")
    # A Lotus that was killed leaves the file, with no lock on it.
    (key.path.parent / "fetch.lock").touch()
    assert states(params("check", "--json"), 1) == ["good", "wrong"]
    assert states(params("fetch", NAME, "--replace", "--json")) == ["good", "fetched"]


@pytest.mark.parametrize("replace", [False, True])
def test_a_fetch_waits_for_lotus_and_keeps_its_file(key, params, gateway, replace):
    key.path.write_bytes(PARAMS[:5000])
    with ThreadPoolExecutor(1) as pool:
        with lotus_fetching(key.path.parent) as said:
            assert said == "locked"
            fetching = pool.submit(key.fetch, [gateway.url], silent, replace)
            with pytest.raises(TimeoutError):
                fetching.result(0.2)
            key.path.write_bytes(PARAMS)
        assert fetching.result() is False
    assert (gateway.starts, list(key.path.parent.iterdir())) == ([], [key.path])


def test_lotus_waits_for_a_fetch(key, gateway):
    seen = []

    def meanwhile(task, done, total):
        if task.startswith("Fetching") and done == total:
            with lotus_fetching(key.path.parent) as said:
                seen.append((said, (key.path.parent / "fetch.lock").stat().st_mode & 0o777))

    assert key.fetch([gateway.url], meanwhile)
    assert seen == [("must wait", 0o666)]
    with lotus_fetching(key.path.parent) as said:
        assert said == "locked"
