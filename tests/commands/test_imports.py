"""What a command imports, which decides how quickly it starts. benchmarks/commands.py has the times."""

import asyncio
import importlib.metadata
import pkgutil
import subprocess
import sys

import pytest
from support.circom import BN128, INPUT
from support.command import cuzk
from support.engines import settings_for
from support.fakes import FAKE

import cuzk_tui.commands
from cuzk_tui.main import COMMANDS
from engine.service.node import open_node

HEAVY = {"numpy", "engine.catalog", "engine.pipeline", "textual", "grpc", "amqtt", "distributed", "cuzk"}
MODULES = {name.replace("-", "_") for name in COMMANDS}
LIST_AT_EXIT = "import atexit, sys; atexit.register(lambda: print('\\nMODULES', *sys.modules))"


def imported(code, *arguments):
    """What the code printed, and every module that it left imported."""
    command = [sys.executable, "-P", "-c", f"{LIST_AT_EXIT}\n{code}", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    output, _, modules = result.stdout.partition("\nMODULES")
    return output, set(modules.split())


def imported_by_command(*arguments):
    return imported("from cuzk_tui.entry import main; main()", *arguments)


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_import_no_command(option):
    _, modules = imported_by_command(option)
    assert not modules & {*HEAVY, "cuzk_tui.commands", "engine.config", "asyncio"}


def test_version_is_the_installed_one():
    assert cuzk("--version").stdout == f"cuzk {importlib.metadata.version('cuzk')}\n"


def test_help_lists_every_module_of_commands():
    assert {module.name for module in pkgutil.iter_modules(cuzk_tui.commands.__path__)} == MODULES
    assert set(COMMANDS) <= set(cuzk("--help").stdout.split())


def test_no_command_imports_its_work_before_it_runs():
    _, modules = imported("from cuzk_tui.main import *; [load_command(name) for name in COMMANDS]")
    assert {f"cuzk_tui.commands.{name}" for name in MODULES} <= modules
    assert not modules & {*HEAVY, "asyncio", "aiomqtt", "rich.console"}


def test_a_circom_proof_and_its_check_import_only_what_they_use(tmp_path):
    proof, public = tmp_path / "proof.json", tmp_path / "public.json"
    files = "--zkey", BN128.zkey, "--wasm", BN128.wasm, "-o", proof, "--public", public
    _, modules = imported_by_command("prove", INPUT, *files, "--backend", "cpu")
    assert not modules & {"cuzk", "aiomqtt", "rich.console", "wasmtime", "pydantic", "importlib.metadata"}
    assert "engine.filecoin.circuits" not in modules
    output, modules = imported_by_command("verify", public, proof, "--vk", BN128.vk)
    assert output == "Valid\n"
    assert not modules & {*HEAVY - {"numpy"}, "asyncio"}


async def test_status_imports_only_a_client(tmp_path, stage):
    async with open_node(settings_for(tmp_path, node="asked"), FAKE):
        output, modules = await asyncio.to_thread(imported_by_command, "status", "--node", "asked")
    assert output.startswith("asked: ")
    assert not modules & {*HEAVY, "rich.console", "cuzk_tui.commands.prove"}
