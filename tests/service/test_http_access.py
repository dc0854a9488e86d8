"""Who may call the HTTP API, and what they may send."""

import asyncio

import pytest
from support.command import cuzk, refusal
from support.engines import (
    until,
)
from support.fakes import FAKE
from support.http import PROVE, TOKEN, failure, script, serving

from engine.config import Http
from engine.errors import InputError
from engine.service.http import bodies
from engine.service.http.access import api_address


async def test_bodies_have_limits_of_size_number_memory_and_time(tmp_path, stage, monkeypatch):
    async def in_chunks(*parts):
        for part in parts:
            yield part

    stage.set("hold compute")
    async with serving(tmp_path, FAKE, http__max_body="1KiB") as (engine, client):
        for path in (PROVE, "/v1/jobs"):
            for body in (bytes(1025), in_chunks(bytes(1000), bytes(25))):
                assert failure(await client.post(path, content=body)) == (
                    413,
                    "the body is larger than the 1.0 KiB of http.max_body",
                )
        assert failure(await client.post(PROVE, files={"input": b"{}"}))[0] == 415
        assert (
            failure(await client.post(PROVE, content=b"{}", headers={"Content-Encoding": "gzip"}))[0] == 415
        )
        with monkeypatch.context() as patch:
            patch.setattr(bodies, "IDLE_SECONDS", 0.05)
            reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
            writer.write(f"POST {PROVE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{".encode())
            assert b" 408 " in await reader.readline()
            writer.close()

        calls = [asyncio.create_task(client.post(PROVE, content=script("a").ljust(1024))) for _ in range(4)]
        await until(lambda: len(engine.list_jobs(9)) == 4)
        assert failure(await client.post(PROVE, content=b"{}")) == (
            429,
            "the bodies of the calls under way fill their 4.0 KiB",
        )
        calls.pop().cancel()
        await until(lambda: len(engine.list_jobs(9)) == 3)
        calls.append(asyncio.create_task(client.post(PROVE, content=script("b"))))
        await until(lambda: len(engine.list_jobs(9)) == 4)
        monkeypatch.setattr(bodies, "MAX_BODIES", 4)
        assert failure(await client.post(PROVE, content=b"{}")) == (
            429,
            "4 calls are under way, which is the limit",
        )
        for call in calls:
            call.cancel()


async def test_with_no_token_a_web_page_is_refused(tmp_path, stage):
    async with serving(tmp_path, FAKE) as (engine, client):
        for headers in (
            {"Origin": "https://page.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "page.example:80"},
            {"Host": "localhost.page.example"},
            {"Host": "[::1"},
        ):
            assert failure(await client.post(PROVE, content=script("a"), headers=headers))[0] == 403
            assert failure(await client.get("/v1/circuits", headers=headers))[0] == 403
        assert engine.list_jobs(1) == []
        for headers in ({"Host": "LOCALHOST:1"}, {"Host": "[::1]:1"}, {"Sec-Fetch-Site": "none"}):
            assert (await client.get("/v1/circuits", headers=headers)).status_code == 200


async def test_with_a_token_only_probes_and_the_description_are_open(tmp_path, stage):
    async with serving(tmp_path, FAKE, http__token=TOKEN) as (_, client):
        paths = (await client.get("/v1/openapi.json")).json()["paths"]
        for path, methods in paths.items():
            for method in methods.keys() - {"parameters"}:
                is_open = path in ("/v1/live", "/v1/ready", "/v1/openapi.json")
                for given in (None, f"Bearer {TOKEN}0", f"Basic {TOKEN}", "Bearer", "Bearer é".encode()):
                    headers = {"Authorization": given} if given else {}
                    response = await client.request(method, path, headers=headers)
                    assert (response.status_code == 401) != is_open
        behind_proxy = {"Authorization": f"bearer {TOKEN}", "Host": "prover.example"}
        assert (await client.get("/v1/circuits", headers=behind_proxy)).status_code == 200


def test_an_address_off_loopback_needs_a_token():
    for listen in ("0.0.0.0:1", "[::]:1", "192.0.2.1:1"):
        with pytest.raises(InputError, match=r"other hosts can reach .* so set http\.token"):
            api_address(Http(listen))
        assert api_address(Http(listen, TOKEN)).port == 1
    assert [api_address(Http(f"{host}:1")).port for host in ("127.0.0.1", "localhost", "[::1]")] == [1] * 3
    for token in ("", "short", "with a space in its text"):
        with pytest.raises(InputError, match="must have 16 to"):
            api_address(Http("127.0.0.1:1", token))


@pytest.mark.heavy
def test_the_commands_name_a_missing_token(tmp_path):
    assert "set http.token" in refusal(cuzk("serve", "--dev", "--state", tmp_path, "--http", "0.0.0.0:0"))
    (tmp_path / "config.toml").write_text('http.listen = "0.0.0.0:0"')
    assert "set http.token" in " ".join(cuzk("doctor", "--config", tmp_path / "config.toml").stdout.split())
