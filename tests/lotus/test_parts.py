"""The parts of `cuzk lotus-worker` that need no miner."""

import asyncio
import errno
import shutil
from contextlib import ExitStack
from types import SimpleNamespace
from uuid import uuid4

import pytest
from aiohttp import web
from fuzz.lotus import SEALED, TOKEN, UNSEALED
from support.engines import until

from engine.addresses import Tcp
from engine.errors import InputError, UnavailableError
from engine.service.lotus import bodies, membership, worker
from engine.service.lotus.api_info import parse_api_info
from engine.service.lotus.calls import UPDATE_PROOFS
from engine.service.lotus.journal import Call, open_journal
from engine.service.lotus.miner import RefusedError, parse_response
from engine.service.lotus.protocol import CallId, Cid, Method, SectorId, Update2


@pytest.mark.parametrize(
    ("place", "url"),
    [
        ("/ip4/127.0.0.1/tcp/2345/http", "http://127.0.0.1:2345"),
        ("/ip4/127.0.0.1/tcp/2345\n", "http://127.0.0.1:2345"),
        ("/ip6/::1/tcp/2345/ws", "http://[::1]:2345"),
        ("/dns4/miner.example/tcp/8443/wss", "https://miner.example:8443"),
        ("/dns/miner.example/tcp/443/tls/http", "https://miner.example"),
        ("ws://miner.example:2345/", "http://miner.example:2345"),
        ("https://miner.example/one", "https://miner.example/one"),
    ],
)
def test_each_form_of_address(place, url):
    info = parse_api_info(f"{TOKEN}:{place}")
    assert (info.url, info.token, TOKEN in repr(info)) == (f"{url}/rpc/v0", TOKEN, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "set MINER_API_INFO"),
        ("/ip4/127.0.0.1/tcp/2345/http", "begin with a token"),
        (f"FULLNODE_API_INFO={TOKEN}:/ip4/127.0.0.1/tcp/1", "begin with a token"),
        (TOKEN, "end with an address"),
        (f"{TOKEN}:/ip4/127.0.0.1/udp/2345", "end with an address"),
        (f"{TOKEN}:/ip4/127.0.0.256/tcp/2345", "end with an address"),
        (f"{TOKEN}:/ip4/127.0.0.1/tcp/65536", "end with an address"),
        (f"{TOKEN}:http://{TOKEN}@miner.example", "end with an address"),
        (f"{TOKEN}:ws://miner.example/rpc/v0", "leave /rpc/v0 out"),
    ],
)
def test_unusable_api_info_is_not_quoted(text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        parse_api_info(text)
    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize("form", ["MINER_API_INFO={}\n", '"{}"', "MINER_API_INFO='{}'"])
def test_api_info_as_it_is_pasted(form):
    value = f"{TOKEN}:/ip4/127.0.0.1/tcp/2345/http"
    assert parse_api_info(form.format(value)) == parse_api_info(value)


def test_a_journal_that_cannot_be_written_is_refused_at_the_start(tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    # The tests may run as root, whom no mode of a folder stops.
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(InputError, match="f01000: Permission denied"), open_journal(tmp_path, "f01000"):
        pass


def test_a_journal_outlives_the_removal_of_the_state_folder(tmp_path):
    call = Call(Method("SealCommit2"), CallId(SectorId(1000, 1), uuid4()), "job")
    with open_journal(state := tmp_path / "state", "f01000") as journal:
        shutil.rmtree(state)
        journal.write(call)
        assert (journal.read(), state.stat().st_mode & 0o777) == ([call], 0o700)


def test_a_cid_must_be_whole_and_of_its_kind():
    def commitments(sealed, unsealed):
        return Update2(None, Cid(sealed), Cid(sealed), Cid(unsealed), []).commitments()

    sealed, unsealed = SEALED["/"], UNSEALED["/"]
    assert set(commitments(sealed, unsealed).values()) == {bytes(range(32))}
    for bad in (sealed, unsealed[:-2], unsealed + "aa", "z" + unsealed[1:], "bé", ""):
        with pytest.raises(InputError, match="newUnsealed is not the CID of a data commitment"):
            commitments(sealed, bad)


def test_every_seal_proof_has_the_update_proof_of_its_size():
    assert list(UPDATE_PROOFS.items()) == [(number, number % 5) for number in range(20)]


def test_a_proxy_with_no_miner_is_waited_out_and_another_server_is_not():
    with pytest.raises(UnavailableError):
        parse_response("Session", 502, b"Bad Gateway", str)
    for status, body in ((404, b"{}"), (200, b"<html>")):
        with pytest.raises(RefusedError, match="as a lotus-miner does"):
            parse_response("Session", status, body, str)


def test_a_damaged_record_still_names_its_call(tmp_path, caplog):
    calls = [Call(method, CallId(SectorId(1000, 7), uuid4()), "job-1") for method in sorted(Method)]
    folder = tmp_path / "lotus/f01000"
    with open_journal(tmp_path, "f01000") as journal:
        for call in calls:
            journal.write(call)
    (folder / str(calls[0])).write_bytes(b"\xff\0")
    (folder / ".cuzk-0.partial").touch()
    (folder / "notes").touch()
    with open_journal(tmp_path, "f01000") as journal, open_journal(tmp_path, "f01001") as other:
        assert (journal.read(), other.read()) == ([Call(calls[0].method, calls[0].id), calls[1]], [])
    assert {path.name for path in folder.iterdir()} == {*map(str, calls), "notes"}
    assert "notes is not the file of a call" in caplog.text


def request_of(size, parts):
    """A request that states a size, and whose body comes from a queue."""
    return SimpleNamespace(content_length=size, content=SimpleNamespace(readany=parts.get))


async def test_a_large_body_is_not_read_until_there_is_room_and_a_small_one_passes_it():
    def read(size, reservation):
        (parts := asyncio.Queue()).put_nowait(b"")
        return asyncio.create_task(budget.read(request_of(size, parts), reservation))

    budget, half = bodies.Bodies(), bodies.MAX_BODY_BYTES // 2
    with ExitStack() as first, ExitStack() as rest:
        await read(half + 1, first)
        waiting = [read(half + 1, rest), read(2**20, rest)]
        await read(100, rest)
        assert (budget.bytes_held, [each.done() for each in waiting]) == (half + 1, [False, False])
        first.close()
        await asyncio.gather(*waiting)
        assert budget.bytes_held == half + 1 + 2**20
    assert budget.bytes_held == 0


async def test_a_body_that_stalls_gives_up_its_room(monkeypatch):
    monkeypatch.setattr(bodies, "STALL_SECONDS", 0)
    budget = bodies.Bodies()
    with pytest.raises(web.HTTPRequestTimeout), ExitStack() as reservation:
        await budget.read(request_of(2**20, asyncio.Queue()), reservation)
    assert budget.bytes_held == 0


@pytest.mark.parametrize(("silence", "rejoins"), [(-1, True), (10**6, False)])
async def test_a_miner_is_joined_again_only_if_it_falls_silent(silence, rejoins, monkeypatch):
    class Miner:
        polls = joins = 0

        async def session(self):
            self.polls += 1
            return "the same"

        async def connect_worker(self, url):
            self.joins += 1
            member.heartbeat()

    monkeypatch.setattr(membership, "SILENCE_SECONDS", silence)
    monkeypatch.setattr(membership, "RETRY_SECONDS", 0)
    member = membership.Membership(miner := Miner())
    task = asyncio.create_task(member.stay_joined("url"))
    await until(lambda: miner.polls > 2)
    task.cancel()
    assert miner.joins == (miner.polls if rejoins else 1)


def test_a_wildcard_is_advertised_as_the_address_that_leads_to_the_miner():
    miner = Tcp("127.0.0.1", 2345)
    assert worker._as_seen_from(miner, Tcp("0.0.0.0", 7)) == Tcp("127.0.0.1", 7)
    assert worker._as_seen_from(miner, Tcp("prover", 7)) == Tcp("prover", 7)
