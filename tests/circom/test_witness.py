"""Witnesses from a circuit's .wasm and an input.json."""

import gc
import json
import shutil
import time
import weakref

import pytest
import wasmtime
from hypothesis import given
from hypothesis import strategies as st
from support.circom import (
    BLS12381,
    BN128,
    FIXTURES,
    INPUT,
    PUBLIC,
    SEGMENT,
    SEGMENT_SIGNALS,
    SIGNALS,
    compiled,
    each_curve,
    snarkjs,
    split,
)

from engine.circom import sandbox
from engine.circom.generator import Generator
from engine.circom.signals import read_signals, to_numbers
from engine.circom.witness import compute_witness
from engine.config import Circom, Size
from engine.curves import BN254
from engine.errors import InputError
from engine.scalars import to_integers

R = BN254.scalars.order
SECRET = 271828


def refusal(fixture, given, **options):
    with pytest.raises(InputError) as raised:
        fixture.task(given, **options).public_inputs(0)
    assert "\n" not in str(raised.value) and str(SECRET) not in str(raised.value)
    return str(raised.value)


@each_curve
def test_our_witness_is_snarkjss(fixture, tmp_path):
    # Quoted, since snarkjs would round it.
    (tmp_path / "input.json").write_text(json.dumps(SIGNALS | {"account": str(SIGNALS["account"])}))
    assert snarkjs("wtns", "calculate", fixture.wasm, tmp_path / "input.json", tmp_path / "w").returncode == 0
    assert fixture.wtns(INPUT.read_bytes()) == (tmp_path / "w").read_bytes()


def test_signals_longer_than_one_crossing(monkeypatch):
    whole = BN128.wtns()
    monkeypatch.setattr(sandbox, "_BUFFER_VALUES", 4)
    assert BN128.wtns() == whole


@pytest.mark.parametrize("written", [PUBLIC[1], f'"{PUBLIC[1]}"', f'"{int(PUBLIC[1]):#x}"'])
def test_a_long_number_is_not_rounded(written):
    text = INPUT.read_text().replace(PUBLIC[1], written)
    assert BN128.task(text.encode()).public_inputs(0) == list(map(int, PUBLIC))


def test_a_file_as_windows_saves_it():
    assert BN128.wtns(b"\xef\xbb\xbf" + INPUT.read_bytes().replace(b"\n", b"\r\n\r\n")) == BN128.wtns()


def test_a_program_from_circom_2_0_3_has_its_signals_checked_like_any_other(tmp_path):
    wasm, signals = FIXTURES / "early" / "arrays.wasm", {"a": [1, 2, 3], "b": 4, "c": [5, 6]}

    def witness(**changed):
        given = {name: value for name, value in (signals | changed).items() if value is not None}
        return compute_witness(Generator.at(wasm), json.dumps(given).encode(), BN254, 7, Circom())

    (tmp_path / "input.json").write_text(json.dumps(signals))
    assert snarkjs("wtns", "calculate", wasm, tmp_path / "input.json", tmp_path / "w").returncode == 0
    assert witness().tobytes() == split((tmp_path / "w").read_bytes())[2]
    for changed, cause in (
        ({"a": [1, 2, 3, 4], "b": None}, "'a' has 3 values, and 4 are given"),
        ({"b": [4, 4]}, "'b' has 1 value, and 2 are given"),
        ({"c": 5}, "'c' has 2 values, and 1 are given"),
        ({"d": 1}, "'d' is not an input"),
        ({"b": None}, "a signal is missing: 5 of the circuit's 6"),
    ):
        with pytest.raises(InputError, match=cause):
            witness(**changed)


def test_a_program_from_circom_1_is_named():
    assert "is from circom 1, which cuzk cannot run. A .wtns" in refusal(
        BN128, SIGNALS, wasm=FIXTURES / "early" / "square.wasm"
    )


ONLY_AN_EMPTY_ARRAY = """pragma circom 2.1.0;
template Fixed() { signal input z[0]; signal k <-- 12; signal output s <== k * k; }
component main = Fixed();"""


def test_a_circuit_whose_only_input_is_an_empty_array(tmp_path):
    wasm = compiled(ONLY_AN_EMPTY_ARRAY, tmp_path)
    for text in (b'{"z": []}', b"{}"):
        assert to_integers(compute_witness(Generator.at(wasm), text, BN254, 3, Circom())) == [1, 144, 12]
    with pytest.raises(InputError, match="'z' has 0 values, and 1 are given"):
        compute_witness(Generator.at(wasm), b'{"z": [1]}', BN254, 3, Circom())


EMPTY_ARRAY = """pragma circom 2.1.0;
template Path() { signal input siblings[0]; signal input leaf; signal output root <== leaf * leaf; }
component main = Path();"""


def test_an_input_array_of_length_0(tmp_path):
    wasm = compiled(EMPTY_ARRAY, tmp_path)

    def witness(**signals):
        return to_integers(
            compute_witness(Generator.at(wasm), json.dumps(signals).encode(), BN254, 3, Circom())
        )

    assert witness(siblings=[], leaf=3) == witness(leaf=3) == [1, 9, 3]
    with pytest.raises(InputError, match="'siblings' has 0 values, and 1 are given"):
        witness(siblings=[1], leaf=3)
    with pytest.raises(InputError, match="'sibling' is not an input"):
        witness(sibling=[], leaf=3)


def values_of_x(text):
    return to_numbers("x", read_signals(text.encode())["x"], R)


@given(st.integers(-(10**1200), 10**1200) | st.integers(-5, 5))
def test_any_integer_in_any_spelling(value):
    spellings = [
        str(value),
        f'"{value}"',
        f'"{value:#x}"',
        f'" {value:#X} "',
        f'"{value:#b}"',
        f'"{value:#o}"',
    ]
    text = f'{{"x": [[{", ".join(spellings)}], [true, false]]}}'
    assert values_of_x(text) == [value % R] * 6 + [1, 0]


def test_an_integer_longer_than_python_converts():
    assert values_of_x('{"x": 1' + "0" * 10**5 + "}") == [pow(10, 10**5, R)]


@pytest.mark.parametrize(
    "signals",
    [SEGMENT_SIGNALS, {"ends": [SECRET, 1, SECRET + 3, 5], "steps": 3}],
    ids=["by field", "flat"],
)
def test_buses_are_read_and_logs_are_dropped(signals, capfd):
    assert SEGMENT.task(signals).public_inputs(0) == [12]
    assert capfd.readouterr() == ("", "")


def test_a_field_given_twice_does_not_pass_for_a_missing_signal():
    message = refusal(SEGMENT, {"ends": [1, 2, 3, 4], "ends[0].x": SECRET})
    assert "the signal 'ends[0].x' is given twice: it is part of 'ends'" in message


def with_account(written):
    return INPUT.read_text().replace(PUBLIC[1], written).encode()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (with_account("1.39e19"), "value 0 of the signal 'account' has a point or an exponent"),
        (with_account(f'"{SECRET}.5"'), "value 0 of the signal 'account' is not an integer"),
        (with_account('""'), "is not an integer"),
        (with_account("null"), "is not an integer"),
        (with_account("NaN"), "is not an integer"),
        (with_account(f'{SECRET}, "account": 1'), "'account' is given twice"),
        (with_account(f"{SECRET} 1"), "JSON is malformed: expecting ',' delimiter (line 2, column 21)"),
        (b'{"a": ' + b"[" * 10**5, "nested too deeply"),
        ([SECRET], "must be a JSON object"),
        (
            {"account": SECRET, "trades": SIGNALS["trades"]},
            "the signal 'minimum' is missing: 7 of the circuit's 8",
        ),
        ({"account": SECRET, "minimum": 1}, "the signal 'trades' is missing"),
        (SIGNALS | {"Account": SECRET}, "the signal 'Account' is not an input of the circuit"),
        (SIGNALS | {"trades": {str(SECRET): 1}}, "the signal 'trades.…' is not an input of the circuit"),
        (SIGNALS | {f"0x{SECRET}": 1}, "the signal '…' is not an input of the circuit"),
        (SIGNALS | {"surplus": []}, "the signal 'surplus' is not an input of the circuit"),
        (SIGNALS | {"surplus": {}}, "the signal 'surplus' is not an input of the circuit"),
        (SIGNALS | {"trades": [SECRET] * 5}, "the signal 'trades' has 6 values, and 5 are given"),
        (SIGNALS | {"minimum": [SECRET] * 2}, "the signal 'minimum' has 1 value, and 2 are given"),
        (SIGNALS | {"minimum": SECRET}, "an assertion fails in the template 'InRange', line 14"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_with_no_value_in_it(given, cause):
    assert cause in refusal(BN128, given)


def test_a_missing_signal_without_the_sym_file(tmp_path):
    message = refusal(BN128, {"account": 1}, wasm=shutil.copy(BN128.wasm, tmp_path / "a.wasm"))
    assert "a signal is missing: 1 of the circuit's 8 input values are given. Put circom's .sym" in message


def test_another_circuits_program_is_named():
    assert f"{SEGMENT.wasm}: is for another circuit: it has 8 signals" in refusal(
        BN128, SIGNALS, wasm=SEGMENT.wasm
    )
    assert "is for bls12381, and the key is for bn128" in refusal(BN128, SIGNALS, wasm=BLS12381.wasm)
    assert f"{BN128.zkey}: not a WebAssembly file" in refusal(BN128, SIGNALS, wasm=BN128.zkey)


def test_an_endless_circuit_is_stopped_and_the_next_runs():
    assert "longer than the 0.2 s of circom.seconds" in refusal(
        SEGMENT, SEGMENT_SIGNALS | {"steps": 2**200}, seconds=0.2
    )
    assert SEGMENT.task(SEGMENT_SIGNALS).public_inputs(0) == [12]


def test_a_shorter_limit_holds_after_a_longer_one():
    assert SEGMENT.task(SEGMENT_SIGNALS, seconds=1000).public_inputs(0) == [12]
    assert "longer than the 0.1 s" in refusal(SEGMENT, SEGMENT_SIGNALS | {"steps": 2**200}, seconds=0.1)


def test_a_limit_ends_with_its_run():
    assert SEGMENT.task(SEGMENT_SIGNALS, seconds=0.3).public_inputs(0) == [12]
    start = time.monotonic()
    assert "longer than the 0.6 s" in refusal(SEGMENT, SEGMENT_SIGNALS | {"steps": 2**200}, seconds=0.6)
    assert time.monotonic() - start >= 0.6


def test_a_run_sees_nothing_of_the_one_before():
    program = sandbox.Program(Generator.at(SEGMENT.wasm))

    def holds_secret(run):
        memories = bytes(run._export("memory").read(run._store)), bytes(run._buffer())
        return [SECRET.to_bytes(4, "little") in memory for memory in memories]

    with program.run(Circom()) as run:
        run.set_signals({"ends": [SECRET, 1, SECRET + 3, 5], "steps": [3]})
        assert holds_secret(run) == [True, True]
    with program.run(Circom()) as run:
        assert holds_secret(run) == [False, False]


def test_a_program_that_is_dropped_is_freed():
    program = sandbox.Program(Generator.at(BN128.wasm))
    with program.run(Circom()):
        kept = [weakref.ref(each) for each in (program.engine, program.module, program.runtime.linker)]
    del program
    gc.collect()
    assert [each() for each in kept] == [None] * 3


GROWS = """(module (import "runtime" "exceptionHandler" (func $fail (param i32))) (memory 1)
  (func (export "readSharedRWMemory") (param i32) (result i32) (i32.const 0))
  (func (export "writeSharedRWMemory") (param i32 i32))
  (func (export "setInputSignal") (param i32 i32 i32))
  (func (export "getWitness") (param i32))
  (func (export "init") (param i32)
    (loop $more (br_if $more (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0))))
    (if (i32.eq (memory.size) (i32.const 64)) (then (call $fail (i32.const 5))))))"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '(module (import "wasi_snapshot_preview1" "proc_exit" (func (param i32))))',
            "wants more of the host",
        ),
        ("(module (memory 65))", "more than the 4.0 MiB of circom.memory"),
        (GROWS, "more than the 4.0 MiB of circom.memory"),
        ("(module (func $spin (loop $again (br $again))) (start $spin))", "longer than the 0.2 s"),
        ("(module (func $deep (call $deep)) (start $deep))", "stack overflow"),
        ("(module)", "not a circuit from a current circom 2"),
    ],
    ids=["host", "large", "grows", "spins", "recurses", "empty"],
)
def test_a_program_stays_within_its_limits(tmp_path, text, cause):
    (tmp_path / "a.wasm").write_bytes(wasmtime.wat2wasm(text))
    seconds = 0.2 if "spin" in text else 100
    assert cause in refusal(BN128, SIGNALS, wasm=tmp_path / "a.wasm", memory=Size(2**22), seconds=seconds)


@given(st.integers(9, BN128.wasm.stat().st_size - 1))
def test_a_program_that_is_cut_short_is_named(tmp_path_factory, size):
    (wasm := tmp_path_factory.mktemp("cut") / "a.wasm").write_bytes(BN128.wasm.read_bytes()[:size])
    assert "a.wasm: damaged: not valid WebAssembly" in refusal(BN128, SIGNALS, wasm=wasm)
