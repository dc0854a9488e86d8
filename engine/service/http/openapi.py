"""The OpenAPI description of the HTTP API. The answers' schemas come from the classes that are sent."""

import functools
from typing import Any

import msgspec

from engine.catalog import KINDS
from engine.jobs.ids import ID_PATTERN
from engine.jobs.messages import JobReport, Priority
from engine.jobs.requests import MAX_INPUTS
from engine.service.http.messages import Circuit, Failure, Health, Proved
from engine.version import VERSION

PUBLIC_PATHS = ("/v1/live", "/v1/ready", "/v1/openapi.json")
"""These need no token, since a load balancer has none."""

_FAILURES = {
    400: "The input is at fault. The error names the field or the signal.",
    401: "The bearer token is missing or wrong.",
    403: "The service has no token, and the request may come from a web page.",
    404: "There is no such circuit or job.",
    408: "The body stalled.",
    409: "The id belongs to a job with another payload.",
    413: "The body is larger than http.max_body.",
    415: "The body is compressed, or is a form.",
    429: "Too many jobs or calls are waiting. Retry-After says when to try again.",
    500: "A fault in cuzk, or a proof that kept failing its check.",
    503: "The node is paused, stopping or short of something. Retry-After says when to try again.",
}
_OF_A_BODY = (400, 408, 413, 415, 429)
_SIGNALS = {"type": "object", "description": "A value, a list or an object for each input signal."}
_ID = {"type": "string", "pattern": f"^{ID_PATTERN.pattern}$"}
_INLINE = {
    "type": "object",
    "properties": {"base64": {"type": "string", "contentEncoding": "base64"}},
    "required": ["base64"],
}
_JOB = {
    "type": "object",
    "description": "A job document, with the other fields of its kind.",
    "properties": {
        "kind": {"enum": list(KINDS)},
        "id": {"anyOf": [_ID, {"type": "null"}]},
        "priority": {"enum": [*Priority, None]},
        "deadline": {"type": ["number", "string", "null"], "description": "Seconds since 1970, or ISO 8601."},
        "inputs": {
            "type": "array",
            "description": "Each is inline, or a path inside jobs.input_folders.",
            "items": {"anyOf": [_INLINE, {"type": "string"}]},
            "minItems": 1,
            "maxItems": MAX_INPUTS,
        },
        "circuit": {"type": "string", "description": "For circom, a registered circuit."},
        "signals": _SIGNALS | {"description": "For circom, an input.json, in place of inputs."},
        "sectors": {"type": "array", "description": "For aggregate, its sectors, in place of inputs."},
    },
    "required": ["kind"],
}


@functools.cache
def description(has_token: bool) -> dict[str, Any]:
    (proved, circuits, report, health, failure), schemas = msgspec.json.schema_components(
        (Proved, list[Circuit], JobReport, Health, Failure), ref_template="#/components/schemas/{name}"
    )

    def operation(
        name: str, summary: str, answers: dict[int, tuple[str, Any]], *failures: int, **more: Any
    ) -> dict[str, Any]:
        others = {
            code: (_FAILURES[code], failure) for code in (*failures, 401 if has_token else 403, 500, 503)
        }
        responses = {
            str(code): {"description": text, "content": {"application/json": {"schema": schema}}}
            for code, (text, schema) in sorted((others | answers).items())
        }
        return {"operationId": name, "summary": summary, "responses": responses, **more}

    def probe(name: str, summary: str) -> dict[str, Any]:
        return {"get": operation(name, summary, {200: ("Yes.", health), 503: ("No.", health)})}

    binary = {"type": "string", "format": "binary", "description": "A .wtns file."}
    the_job = {200: ("The job's state, or its result.", report)}
    paths: dict[str, Any] = {
        "/v1/circuits/{name}/prove": {
            "parameters": [_in_path("name", {"type": "string"})],
            "post": operation(
                "prove",
                "Make a fresh proof. The input is not written to disk, and dropping the call cancels it.",
                {200: ("A verified proof. The header Cuzk-Key-Id names its key.", proved)},
                404,
                *_OF_A_BODY,
                requestBody=_body({"application/json": _SIGNALS, "application/octet-stream": binary}),
            ),
        },
        "/v1/circuits": {
            "get": operation("listCircuits", "List the circom circuits.", {200: ("The circuits.", circuits)})
        },
        "/v1/jobs": {
            "post": operation(
                "submitJob",
                "Submit a job of any kind, which outlasts a restart.",
                {200: ("The same job was known already.", report), 202: ("The job is on disk.", report)},
                404,
                409,
                *_OF_A_BODY,
                requestBody=_body({"application/json": _JOB}),
            )
        },
        "/v1/jobs/{id}": {
            "parameters": [_in_path("id", _ID)],
            "get": operation("getJob", "Look a job up.", the_job, 404),
            "delete": operation(
                "cancelJob", "Cancel a job, unless it has ended. Its result stays.", the_job, 404
            ),
        },
        "/v1/live": probe("live", "Whether the service is sound."),
        "/v1/ready": probe("ready", "Whether the service takes new work."),
        "/v1/openapi.json": {
            "get": operation("describe", "This description.", {200: ("OpenAPI 3.1.", {"type": "object"})})
        },
    }
    for path in PUBLIC_PATHS:
        paths[path]["get"]["security"] = []
        paths[path]["get"]["responses"].pop("401", None)
    return {
        "openapi": "3.1.0",
        "info": {"title": "cuzk", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _in_path(name: str, schema: dict[str, str]) -> dict[str, Any]:
    return {"name": name, "in": "path", "required": True, "schema": schema}


def _body(schemas: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {kind: {"schema": schema} for kind, schema in schemas.items()}}
