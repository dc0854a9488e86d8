"""`cuzk verify`: whether a proof is valid."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from cuzk_tui import options
from cuzk_tui.results import dev_note, print_json
from cuzk_tui.terminal import print_message
from engine.config import Settings
from engine.errors import InputError, ProofError, about
from engine.files import read_at_most


class _Check(NamedTuple):
    """A verification whose key has been read, and what the result must say of that key."""

    run: Callable[[], None]
    is_dev: bool
    note: str | None


def verify(
    source: options.Input,
    proof: Annotated[Path, Argument(metavar="PROOF")],
    vk: Annotated[
        Path | None,
        Option("--vk", metavar="FILE", help="snarkjs's verification key. INPUT is then a public.json."),
    ] = None,
    no_aggregate: options.NoAggregate = False,
    config: options.Config = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    settings = options.settings(config, params=params, dev=dev)
    check = (
        _under_key_file(source, proof, vk, settings)
        if vk
        else _against_job(source, proof, settings, no_aggregate)
    )
    try:
        check.run()
    except ProofError as error:
        if as_json:
            print_json({"valid": False, "error": str(error), "dev": check.is_dev})
        raise ProofError(f"{proof}: invalid: {error}{dev_note(check.is_dev)}") from None
    if as_json:
        print_json({"valid": True, "error": None, "dev": check.is_dev})
    else:
        print(f"Valid{dev_note(check.is_dev)}")
    if check.note:
        print_message(check.note)


def _under_key_file(public: Path, proof: Path, vk: Path, settings: Settings) -> _Check:
    from engine.circom.public_files import JsonFile, read_key, verify_files

    key, warning = read_key(JsonFile.at(vk), settings.dev, suggest_dev=True)
    return _Check(lambda: verify_files(key, JsonFile.at(public), JsonFile.at(proof)), bool(warning), warning)


def _against_job(source: Path, proof: Path, settings: Settings, no_aggregate: bool) -> _Check:
    from engine.catalog import Catalog
    from engine.jobs.outputs import PUBLIC_SIGNALS
    from engine.jobs.payload import task_of
    from engine.jobs.requests import for_verifying, read_request
    from engine.service.batch_folder import MAX_PROOF_BYTES

    if PUBLIC_SIGNALS.matches(source):
        raise InputError(f"{source}: a list of public signals needs its verification key: add --vk")
    catalog, request = Catalog.of(settings), read_request(source, no_aggregate)
    with about(proof):
        data = read_at_most(proof, MAX_PROOF_BYTES)
    task = task_of(for_verifying(request), catalog)
    return _Check(
        lambda: catalog.verify(request.kind, task, data),
        catalog.has_dev_key(task.circuit_name),
        task.note,
    )
