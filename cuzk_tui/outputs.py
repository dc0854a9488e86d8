"""Checking, before any work, that a command's outputs can be written and would destroy no input or key."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from engine.config import Settings, settings_file
from engine.errors import InputError, about
from engine.filecoin.folders import development_folder, production_folder
from engine.files import is_same_file, read_head
from engine.jobs.digests import KEY_FILE_NAME, user_key_path
from engine.jobs.outputs import TRACE, OutputFormat

_KEY_SUFFIXES = (".params", ".prepared", ".vk", ".zkey", ".ptau")
# These are snarkjs's keys, a circuit's .wasm, anything in PEM, and a verification_key.json.
_KEY_BEGINNING = re.compile(rb'zkey|ptau|\0asm|-----BEGIN |\s*\{.*"vk_alpha_1"', re.DOTALL)
_INPUT_BEGINNINGS = (b"wtns", b"r1cs")
_STORE_FILES = ("jobs.sqlite", "jobs.sqlite-wal", "jobs.sqlite-shm", "jobs.commits")


class OutputGuard:
    """Refuses each output that is an input, a key, a file of the settings or an earlier output."""

    def __init__(self, settings: Settings, config: Path | None, inputs: Iterable[object] = ()) -> None:
        self._protected = {path: "the input" for path in inputs if isinstance(path, Path)}
        self._protected |= dict.fromkeys(_keys(settings), "a key")
        if (file := settings_file(config)) and file.is_file():
            self._protected[file] = "the config"
        self._protected[user_key_path()] = "a key"
        for name in _STORE_FILES:
            self._protected[settings.state_folder / name] = "the job store"
        self._spool = settings.state_folder / "spool"
        self._outputs: list[Path] = []

    def check(self, *outputs: Path | None) -> None:
        for output in filter(None, outputs):
            with about(output):
                # The file is written at its resolved path, which may exist even if "missing/../key" does not.
                place = Path(os.path.realpath(output))
                if (output.exists() or place.exists()) and not place.is_file():
                    raise InputError("is not a regular file")
                self._check_harmless(place)
                if not place.parent.is_dir() or not os.access(place.parent, os.W_OK):
                    raise InputError("its folder is missing or cannot be written to")

    def check_as(self, sort: OutputFormat, output: Path | None) -> None:
        """Lets the output replace only one of its own sort, since any other file may be a job's input."""
        if output:
            self.check(output)
            sort.check_replaceable(output)

    def check_trace(self, trace: Path | None) -> None:
        """Lets a trace replace only a trace, since a later job could name any other file as its input."""
        if trace:
            with about(trace):
                self._check_harmless(trace)
            TRACE.check_replaceable(trace)

    def _check_harmless(self, output: Path) -> None:
        if what := self._describe(output):
            raise InputError(f"is {what}, which would be overwritten")
        if any(is_same_file(output, other) for other in self._outputs):
            raise InputError("is named for two outputs")
        self._outputs.append(output)

    def _describe(self, output: Path) -> str | None:
        """Says what the file is, if it must be kept."""
        for path, what in self._protected.items():
            if is_same_file(output, path):
                return what
        place = Path(os.path.realpath(output))
        is_in_a_spool = place.parent.name == "spool" and (place.parent.parent / "jobs.sqlite").exists()
        if is_in_a_spool or is_same_file(place.parent, self._spool):
            return "a stored job's input"
        if place.name in _STORE_FILES:
            return "part of a job store"
        if (head := read_head(place)).startswith(_INPUT_BEGINNINGS):
            return "an input of circom's"
        is_named_as_key = place.suffix.lower() in _KEY_SUFFIXES or place.name == KEY_FILE_NAME
        return "a key" if (is_named_as_key and place.exists()) or _KEY_BEGINNING.match(head) else None


def _keys(settings: Settings) -> Iterator[Path]:
    """The keys that the settings lead to, any of which may be a link to a file of another name."""
    for files in settings.circuits.values():
        yield from filter(None, (files.zkey, files.wasm))
    yield from filter(None, (settings.mqtt.ca, settings.mqtt.certificate, settings.mqtt.key))
    development = settings.dev_params or development_folder()
    for folder in filter(None, (settings.params, production_folder(), development)):
        with suppress(OSError):
            yield from (path for path in folder.iterdir() if path.suffix in _KEY_SUFFIXES)
