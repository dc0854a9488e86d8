"""What `cuzk lotus-worker` parses: its miner's requests and responses, and MINER_API_INFO."""

import json
from uuid import UUID

from engine.errors import InputError
from engine.service.lotus.api_info import parse_api_info
from engine.service.lotus.miner import parse_response
from engine.service.lotus.protocol import NAMESPACE, Method, Update2, parse_call, parse_task

SECTOR = {"ID": {"Miner": 1000, "Number": 1}, "ProofType": 5}
# go-fil-commcid gives these for the bytes 0, 1, …, 31.
SEALED = {"/": "bagboea4b5abcaaabaibqibiga4eascqlbqgq4dyqcejbgfavcylrqgi2dmob2hq7"}
UNSEALED = {"/": "baga6ea4seaqaaaicamcakbqhbaequcymbuha6earcijrifiwc4mbsgq3dqor4hy"}
TOKEN = "eyJhbGciOiJIUzI1NiJ9.c2VjcmV0.s-e_cret"


def request(data):
    parsed, _ = parse_call(data)
    if (name := parsed.method.removeprefix(NAMESPACE)) in list(Method):
        task = parse_task(Method(name), parsed.params)
        if isinstance(task, Update2):
            assert {len(commitment) for commitment in task.commitments().values()} == {32}


def request_seeds():
    calls = {
        "Session": [],
        "SealCommit2": [SECTOR, "e30="],
        "ProveReplicaUpdate2": [SECTOR, SEALED, SEALED, UNSEALED, ["AAE=", "AgM="]],
    }
    common = {"jsonrpc": "2.0", "id": 1, "meta": {"SpanContext": "AAA="}}
    return [
        json.dumps(common | {"method": NAMESPACE + name, "params": params}).encode()
        for name, params in calls.items()
    ]


def api_info(data):
    try:
        parse_api_info(data.decode(errors="surrogateescape"))
    except InputError as error:
        assert "c2VjcmV0" not in str(error)
        raise


def api_info_seeds():
    places = ("/ip4/127.0.0.1/tcp/2345/http", "/ip6/::1/tcp/1", "/dns/xn--a-0fa.example/tcp/443/wss")
    return [f"{TOKEN}:{place}".encode() for place in (*places, "https://[::1]:8/miner/")]


PARSERS = {
    "lotus-request": (request, request_seeds),
    "lotus-response": (
        lambda data: parse_response("Session", 200, data, UUID),
        lambda: [json.dumps({"id": 1, "result": str(UUID(int=7)), "error": None}).encode()],
    ),
    "lotus-api-info": (api_info, api_info_seeds),
}
