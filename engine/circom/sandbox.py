"""Running a circuit's .wasm, which is given no way to reach the host."""

import ctypes
import functools
import itertools
import platform
import re
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import wasmtime

from engine.buffers import prefer_huge_pages
from engine.cache import cached, hash_sources
from engine.circom.alarm import Alarm
from engine.circom.field_library import with_quick_field
from engine.circom.generator import DAMAGED, Generator
from engine.config import Circom, format_size
from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.errors import InputError
from engine.scalars import Scalars

_SOURCES = hash_sources("circom/field_*.py", "circom/wasm_file.py")
_BULK_COPY = Path(__file__).with_name("bulk_copy.wat").read_text()
_INPUT_VALUE = struct.Struct("<III4x32s")
_BUFFER_VALUES = 5000
"""How many values fit in the memory of bulk_copy.wat."""
_LEAST_FOR_HUGE_PAGES = 2**22
_MOST_ANSWERS = 2**16
_LONGEST_MESSAGE = 200
_FAULTS = {3: "a signal is given twice", 4: "an assertion fails"}
_NO_INPUTS_LEFT, _OUT_OF_MEMORY, _PAST_THE_END = 2, 5, 6
# Before 2.0.4, circom put a hash table of the inputs this far after the start of the shared memory.
_EARLY_TABLE_OFFSET, _EARLY_TABLE_ROWS = 40, 256
_EARLY_TABLE_ROW = struct.Struct("<III")


class ProgramError(InputError):
    """The .wasm is at fault, and not the input."""


class Program:
    """A circuit's compiled .wasm. Only one run goes at a time, since a timeout would end them all."""

    def __init__(self, generator: Generator) -> None:
        config = wasmtime.Config()
        config.epoch_interruption = config.wasm_wide_arithmetic = True
        config.wasm_threads = config.wasm_multi_memory = config.wasm_memory64 = False
        self.engine, self._running, self._alarm = wasmtime.Engine(config), threading.Lock(), Alarm()
        try:
            self.module = self._compile(generator)
        except (wasmtime.WasmtimeError, ValueError):
            raise InputError(DAMAGED) from None
        exported = {export.name for export in self.module.exports}
        if "getFrLen" in exported:
            raise InputError(
                "is from circom 1, which cuzk cannot run. A .wtns that snarkjs makes with it works"
            )
        self.gives_signal_sizes = "getInputSignalSize" in exported
        self.bulk_copy = wasmtime.Module(self.engine, _BULK_COPY)
        self.runtime = _Runtime(self.engine)
        self.answers: dict[tuple[str | int, ...], int] = {}
        """What earlier runs said of the circuit's shape before they had any input."""

    def _compile(self, generator: Generator) -> wasmtime.Module:
        """The file is read only if the cache lacks it, so a version that has run outlasts its file."""

        @functools.cache
        def compile_here() -> wasmtime.Module:
            return wasmtime.Module(self.engine, with_quick_field(generator.code()))

        # The time at which wasmtime was installed stands for its version, which is slow to look up.
        installed = Path(wasmtime.__file__).stat().st_mtime_ns
        key = [generator.digest, _SOURCES, str(installed).encode(), platform.node().encode()]
        machine_code = cached("programs", key, lambda: bytes(compile_here().serialize()))
        try:
            return wasmtime.Module.deserialize(self.engine, machine_code)
        except wasmtime.WasmtimeError:
            # The cached machine code was made for another processor, or by another wasmtime.
            return compile_here()

    @contextmanager
    def run(self, limits: Circom) -> Iterator["Run"]:
        """Starts a run with fresh memory, so that nothing of one job's witness is there for the next."""
        with self._running, wasmtime.Store(self.engine) as store:
            store.set_limits(
                memory_size=max(limits.memory, 2**20), table_elements=2**20, memories=2, tables=4
            )
            store.set_epoch_deadline(1)
            try:
                with self._alarm.after(limits.seconds, self.engine.increment_epoch):
                    yield Run(self, store, limits)
            except wasmtime.Trap as trap:
                if trap.trap_code == wasmtime.TrapCode.INTERRUPT:
                    raise InputError(
                        f"the witness takes longer than the {limits.seconds:g} s of circom.seconds"
                    ) from None
                cause = trap.trap_code.name.lower().replace("_", " ") if trap.trap_code else "a trap"
                raise InputError(f"the circuit stops on this input: {cause}") from None
            finally:
                self.runtime.run = None


class _Runtime:
    """The host functions that a circuit can call. What it logs is dropped, since it may be private."""

    def __init__(self, engine: wasmtime.Engine) -> None:
        self.run: Run | None = None
        self.linker, nothing = wasmtime.Linker(engine), wasmtime.FuncType([], [])
        takes_number = wasmtime.FuncType([wasmtime.ValType.i32()], [])
        # wasmtime keeps its callbacks in a global table, so a strong reference would keep the linker forever.
        runtime = weakref.proxy(self)
        self._define("exceptionHandler", takes_number, lambda code: runtime.run.fail(code))
        self._define("printErrorMessage", nothing, lambda: runtime.run.note_location())
        self._define("printDebug", takes_number, lambda value: None)
        for name in ("writeBufferMessage", "showSharedRWMemory"):
            self._define(name, nothing, lambda: None)

    def _define(self, name: str, kind: wasmtime.FuncType, function: Callable[..., None]) -> None:
        self.linker.define_func("runtime", name, kind, function)


class Run:
    """One computation of a witness, by the interface that circom 2 gives every circuit."""

    def __init__(self, program: Program, store: wasmtime.Store, limits: Circom) -> None:
        self._store, self._limits, self._location = store, limits, ""
        self._fault: int | None = None
        self._answers, program.runtime.run = program.answers, self
        self._exports, self._is_instantiated = wasmtime.Linker(program.engine), False
        """The circuit's. Asking the instance would make a Python object of each, and few are ever used."""
        with self._instantiating():
            circuit = program.runtime.linker.instantiate(store, program.module)
            self._exports.define_instance(store, "circuit", circuit)
            self._is_instantiated = True
            self._bulk_copy: Any = self._exports.instantiate(store, program.bulk_copy).exports(store)
        self._ask_for_huge_pages()
        self.call("init", 0)
        self._early_sizes = None if program.gives_signal_sizes else self._read_early_sizes()

    def call(self, name: str, *arguments: int) -> Any:
        try:
            function = self._export(name)
            if isinstance(function, wasmtime.Func):
                return function(self._store, *arguments)
        except (wasmtime.WasmtimeError, TypeError):
            pass
        raise ProgramError(
            f"not a circuit from a current circom 2: it has no function {name} of the usual type"
        )

    def _export(self, name: str) -> object:
        with suppress(wasmtime.WasmtimeError):
            return self._exports.get(self._store, "circuit", name)
        return None

    def number(self, name: str, *arguments: int) -> int:
        if not isinstance(result := self.call(name, *arguments), int):
            raise ProgramError(f"not a circuit from a current circom 2: {name} gives no number")
        return result % 2**32

    def constant(self, name: str, *arguments: int) -> int:
        """A number that every run gives alike. It is asked for once, since calls from Python are slow."""
        return self._remembered((name, *arguments), lambda: self.number(name, *arguments))

    def prime(self) -> int:
        def read() -> int:
            self.call("getRawPrime")
            return sum(self.number("readSharedRWMemory", word) << 32 * word for word in range(8))

        return self._remembered(("getRawPrime",), read) if self.constant("getFieldNumLen32") == 8 else 0

    def _remembered(self, question: tuple[str | int, ...], ask: Callable[[], int]) -> int:
        # Questions name the signals of a job's input, so there is no end to them.
        if len(self._answers) >= _MOST_ANSWERS:
            self._answers.clear()
        if question not in self._answers:
            self._answers[question] = ask()
        return self._answers[question]

    def signal_size(self, name: str) -> int:
        """How many values an input signal has, or 0 if the circuit has no such input."""
        if self._early_sizes is not None:
            return self._early_sizes.get(_hash(name), 0)
        size = self.constant("getInputSignalSize", *_hash(name))
        return size if size < 2**31 else 0

    def _read_early_sizes(self) -> dict[tuple[int, int], int]:
        """An early circuit checks no size, so one value too many would silently fill the next signal.

        Its table has each input's first place, and the inputs lie one after another.
        """
        start = self.number("getSharedRWMemoryStart") + _EARLY_TABLE_OFFSET
        end = start + _EARLY_TABLE_ROWS * _EARLY_TABLE_ROW.size
        memory = self._export("memory")
        unknown = ProgramError("not a circuit from a current circom 2: it has no table of its inputs")
        if not isinstance(memory, wasmtime.Memory) or memory.data_len(self._store) < end:
            raise unknown
        rows = _EARLY_TABLE_ROW.iter_unpack(memory.read(self._store, start, end))
        inputs = sorted((place, (high, low)) for low, high, place in rows if place)
        places = [place for place, _ in inputs]
        ends = [*places[1:], min(places, default=0) + self.number("getInputSize")]
        sizes = {hashed: end - place for (place, hashed), end in zip(inputs, ends, strict=False)}
        if min(sizes.values(), default=1) < 1:
            raise unknown
        return sizes

    def has_empty_signal(self, name: str) -> bool:
        """Whether this is an input array of length 0.

        Such an array and an unknown name both have size 0, but they refuse a value with different codes.
        A circuit that takes no value at all refuses before it looks at the name, so any name passes there.
        """
        self._fault = None
        with suppress(InputError):
            self.call("setInputSignal", *_hash(name), 0)
        return self._fault in (_PAST_THE_END, _NO_INPUTS_LEFT)

    def set_signals(self, signals: Mapping[str, Sequence[int]]) -> None:
        """Gives input signals their values. The circuit computes the witness once all inputs are set."""
        values = (
            _INPUT_VALUE.pack(*hashed, index, value.to_bytes(SCALAR_BYTES, "little"))
            for hashed, given in zip(map(_hash, signals), signals.values(), strict=True)
            for index, value in enumerate(given)
        )
        while part := b"".join(itertools.islice(values, _BUFFER_VALUES)):
            self._buffer()[: len(part)] = part
            self._bulk_copy["put"](self._store, len(part))

    def read_witness(self, out: Scalars) -> None:
        values = np.frombuffer(self._buffer(), np.uint64).reshape(-1, SCALAR_WORDS)
        for first in range(0, len(out), _BUFFER_VALUES):
            part = out[first : first + _BUFFER_VALUES]
            self._bulk_copy["take"](self._store, first, first + len(part))
            part[:] = values[: len(part)]

    def _buffer(self) -> memoryview:
        return memoryview(self._bulk_copy["memory"].get_buffer_ptr(self._store)).cast("B")

    def _ask_for_huge_pages(self) -> None:
        """A large circuit would otherwise spend a third of its time in page faults."""
        memory = self._export("memory")
        if (
            isinstance(memory, wasmtime.Memory)
            and (size := memory.data_len(self._store)) >= _LEAST_FOR_HUGE_PAGES
        ):
            prefer_huge_pages(ctypes.addressof(memory.data_ptr(self._store).contents), size)

    @contextmanager
    def _instantiating(self) -> Iterator[None]:
        try:
            yield
        except wasmtime.WasmtimeError as error:
            if "exceeds memory limits" in str(error):
                raise ProgramError(self._too_little_memory()) from None
            raise ProgramError(
                "not a circuit from a current circom 2, or it wants more of the host than one"
            ) from None

    def note_location(self) -> None:
        """Keeps the template and line of the circuit's first error message, which is the innermost one."""
        if not self._location and self._is_instantiated:
            codes = (self.number("getMessageChar") % 128 for _ in range(_LONGEST_MESSAGE))
            message = bytes(iter(lambda: next(codes, 0), 0)).decode()
            if match := re.search(r"template (\S+?)(?:_\d+)? line: (\d+)", message):
                self._location = f" in the template {match[1]!r}, line {match[2]}"

    def fail(self, code: int) -> None:
        self._fault = code
        if code == _OUT_OF_MEMORY:
            raise InputError(self._too_little_memory())
        raise InputError(_FAULTS.get(code, "the circuit refuses its inputs") + self._location)

    def _too_little_memory(self) -> str:
        return f"the witness needs more than the {format_size(self._limits.memory)} of circom.memory"


def _hash(name: str) -> tuple[int, int]:
    """The two halves of a name's FNV-1a hash. A .wasm knows its input signals only by that hash."""
    value = 0xCBF29CE484222325
    for character in name:
        value = (value ^ ord(character)) * 0x100000001B3 % 2**64
    return divmod(value, 2**32)
