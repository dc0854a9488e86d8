"""The arithmetic that replaces circom's own gives the same witness."""

import itertools
import json
import random
import struct

import pytest
import wasmtime
from hypothesis import given, settings
from hypothesis import strategies as st
from support.circom import BLS12381, BN128, FIXTURES, compiled, snarkjs, split

from engine.circom import field_library, wasm_file
from engine.circom.field_library import with_quick_field
from engine.circom.field_routines import routines
from engine.circom.field_tables import with_quick_tables
from engine.circom.generator import Generator
from engine.circom.wasm_file import WasmFile
from engine.circom.witness import compute_witness
from engine.config import Circom
from engine.curves import BLS12_381, BN254

R = 2**256
each_curve = pytest.mark.parametrize("curve", [BN254, BLS12_381], ids=lambda curve: curve.name)


def edges(q):
    small = [0, 1, 2, 31, 32, 64, 253, 254, 255, 256, 2**31 - 1, 2**31, 2**32, 2**64 - 1, 2**64]
    return [*small, 2**128, 2**192 - 1, 2**253, q // 2, q // 2 + 1, *(q - n for n in (1, 2, 64, 254, 2**31))]


class Routines:
    """The routines in a module of their own."""

    def __init__(self, q):
        config = wasmtime.Config()
        config.wasm_wide_arithmetic = True
        named = [text.replace("(func", f'(func (export "{name}")', 1) for name, text in routines(q).items()]
        self._store = wasmtime.Store(engine := wasmtime.Engine(config))
        module = wasmtime.Module(engine, f'(module (memory (export "memory") 1) {" ".join(named)})')
        self._exports = wasmtime.Instance(self._store, module, []).exports(self._store)

    def __call__(self, name, *operands):
        """Gives what the routine returns, and the first operand's memory, over which its result goes."""
        function, memory = self._exports[name], self._exports["memory"]
        places = [64 * number for number in range(len(operands))]
        for place, value in zip(places, operands, strict=True):
            memory.write(self._store, value.to_bytes(32, "little"), place)
        returned = function(self._store, *[*places, 0, 0][: len(function.type(self._store).params)])
        return returned, int.from_bytes(memory.read(self._store, 0, 32), "little")


@each_curve
def test_each_routine_agrees_with_python(curve):
    q = curve.scalars.order
    call, by_r = Routines(q), pow(R, -1, q)
    values = st.sampled_from(edges(q)) | st.integers(0, q - 1) | st.binary(min_size=32).map(int.from_bytes)

    @settings(max_examples=200)
    @given(values, values)
    def check(x, y):
        x, y = x % q, y % q
        assert call("F1m_add", x, y)[1] == (x + y) % q
        assert call("F1m_sub", x, y)[1] == (x - y) % q
        assert call("F1m_neg", x)[1] == -x % q
        assert call("F1m_mul", x, y)[1] == x * y * by_r % q
        assert call("F1m_fromMontgomery", x)[1] == x * by_r % q
        assert call("F1m_exp", x * R % q, y)[1] == pow(x, y, q) * R % q
        assert call("int_inverseMod", x, q)[1] == pow(x, q - 2, q)
        for a, b in ((x, y), (R - 1 - x, y), (x, R - 1 - y), (x, x)):
            carry, total = call("int_add", a, b)
            assert total + R * carry == a + b
            borrow, difference = call("int_sub", a, b)
            assert difference + R * borrow == a - b
            assert [call(f"int_{name}", a, b)[0] for name in ("eq", "gt", "gte")] == [a == b, a > b, a >= b]
        assert call("F1m_mul", x, R % q)[1] == call("F1m_mul", R % q, x)[1] == x
        assert call("int_isZero", x)[0] == (x == 0)

    check()


@each_curve
def test_inverses_of_numbers_of_every_length(curve):
    q, seeded = curve.scalars.order, random.Random(2)
    call = Routines(q)
    for bits in range(q.bit_length()):
        for x in (2**bits, 2**bits - 1, q - 2**bits, *(seeded.getrandbits(bits) for _ in range(4))):
            assert call("int_inverseMod", x, q)[1] == pow(x, q - 2, q)


class Library:
    """A circuit's library with every function exported, under its place."""

    RESULT, FIRST, SECOND = 20_000, 20_040, 20_080

    def __init__(self, code, q):
        file, config = WasmFile(code), wasmtime.Config()
        config.wasm_wide_arithmetic = True
        exports = [b"\6memory\2\0"]
        exports += [b"\2%02d\0%c" % (place, file.imported_functions() + place) for place in range(81)]
        file._sections = [
            (kind, wasm_file._vector(exports) if kind == 7 else data) for kind, data in file._sections
        ]
        self._q, self._store = q, wasmtime.Store(engine := wasmtime.Engine(config))
        module, linker = wasmtime.Module(engine, file.with_bodies({})), wasmtime.Linker(engine)
        linker.define_unknown_imports_as_traps(module)
        self._exports = linker.instantiate(self._store, module).exports(self._store)
        self._memory = memoryview(self._exports["memory"].get_buffer_ptr(self._store)).cast("B")

    def __call__(self, place, pointers, elements):
        """What the function returns, and the values that it leaves in the result and in the operands."""
        self._memory[self.RESULT : self.SECOND + 40] = b"".join([forms(5, self._q)[1], *elements])
        try:
            returned = self._exports[f"{place:02d}"](self._store, *pointers)
        except wasmtime.Trap as trap:
            return trap.trap_code
        return returned, [self._value(at) for at in (self.RESULT, self.FIRST, self.SECOND)]

    def _value(self, at):
        short, flags, long = struct.unpack_from("<iI32s", self._memory, at)
        number = int.from_bytes(long, "little")
        if flags == 0x40000000:
            assert number == short * R % self._q
        if flags < 0x80000000:
            return short % self._q
        assert number < self._q
        return number * pow(R, -1, self._q) % self._q if flags == 0xC0000000 else number


def forms(value, q):
    """The value in each form that the library can keep it in, with rubbish in the unused part."""
    signed = value - q * (value > q // 2)
    found = [(-7, 0x80000000, value), (1, 0xC0000000, value * R % q)]
    if -(2**31) <= signed < 2**31:
        found += [(signed, 0, R - 3), (signed, 0x40000000, value * R % q)]
    return [struct.pack("<iI32s", short, flags, long.to_bytes(32, "little")) for short, flags, long in found]


each_library = pytest.mark.parametrize(
    ("wasm", "curve"),
    [(BN128.wasm, BN254), (BLS12381.wasm, BLS12_381), (FIXTURES / "early" / "arrays.wasm", BN254)],
    ids=["bn128", "bls12381", "early"],
)
BINARY = "add sub mul eq neq lt leq gt geq band bor bxor shl shr idiv mod pow"
# These keep the library's code, which calls what is replaced.
DIV, NEG, BNOT, LAND, LOR, LNOT = 58, 41, 77, 78, 79, 80


@each_library
@pytest.mark.parametrize("pairs", [150, pytest.param(1500, marks=pytest.mark.heavy)])
def test_each_operator_agrees_with_the_library_on_every_form(wasm, curve, pairs):
    q, seeded, places = curve.scalars.order, random.Random(3), field_library.PLACES
    ours, theirs = Library(with_quick_field(wasm.read_bytes()), q), Library(wasm.read_bytes(), q)
    result, first, second = Library.RESULT, Library.FIRST, Library.SECOND
    binary = [*(places[name] for name in BINARY.split()), DIV, LAND, LOR]
    calls = [(place, (result, first, other)) for place in binary for other in (second, first)]
    calls += [(place, (result, first)) for place in (NEG, BNOT, LNOT)]
    calls += [(places[name], (first,)) for name in ("isTrue", "toInt", "toNormal")]
    borders = [*edges(q), 3, 30, 63, 65, 128, 2**16, 2**126 - 1, 2**126, 2**127, q - 2**31 - 1]

    def some_value():
        if seeded.random() < 0.7:
            return seeded.choice(borders)
        return seeded.choice([1, 1, -1]) * seeded.getrandbits(seeded.choice([8, 31, 64, 126, 128, 255])) % q

    for _ in range(pairs):
        x, y = some_value(), some_value()
        for place, pointers in calls:
            elements = [seeded.choice(forms(value, q)) for value in (x, y)]
            assert ours(place, pointers, elements) == theirs(place, pointers, elements), (place, x, y)


@pytest.mark.parametrize("wasm", [BN128.wasm, BLS12381.wasm, FIXTURES / "early" / "arrays.wasm"], ids=str)
def test_only_the_routines_of_a_known_library_change(wasm):
    file = WasmFile(code := wasm.read_bytes())
    after = WasmFile(with_quick_field(code)).bodies
    changed = [place for place, body in enumerate(file.bodies) if after[place] != body]
    assert changed == sorted(field_library.PLACES.values())
    unknown = file.with_bodies({11: file.bodies[10]})
    assert with_quick_field(unknown) == unknown


def test_a_program_with_an_unknown_library_runs_as_it_is(tmp_path):
    file = WasmFile(BN128.wasm.read_bytes())
    # The library has two routines for a square, of which it uses one.
    (tmp_path / "a.wasm").write_bytes(file.with_bodies({11: file.bodies[10]}))
    signals = json.loads((BN128.folder / "input.json").read_text())
    ours, theirs = (BN128.task(signals, wasm=wasm)._values for wasm in (BN128.wasm, tmp_path / "a.wasm"))
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.heavy
@each_curve
def test_every_operator_gives_snarkjss_bytes(curve, tmp_path):
    q, seeded = curve.scalars.order, random.Random(1)
    pairs = list(itertools.product(edges(q), repeat=2))
    while len(pairs) < 1000:
        pairs.append([seeded.choice([1, -1]) * seeded.getrandbits(seeded.randint(1, 255)) % q for _ in "ab"])
    signals = {name: [str(pair[at]) for pair in pairs] for at, name in enumerate("ab")}
    (tmp_path / "input.json").write_text(text := json.dumps(signals))
    wasm = compiled((FIXTURES / "operators.circom").read_text(), tmp_path, "--prime", curve.name)
    assert with_quick_field(wasm.read_bytes()) != wasm.read_bytes()
    assert snarkjs("wtns", "calculate", wasm, tmp_path / "input.json", tmp_path / "w").returncode == 0
    theirs = split((tmp_path / "w").read_bytes())[2]
    assert len(theirs) >= 32 * 1000 * 4 * 26
    assert (
        compute_witness(Generator.at(wasm), text.encode(), curve, len(theirs) // 32, Circom()).tobytes()
        == theirs
    )


TABLES = """pragma circom 2.1.0;
template Lookup() {
    signal input at;
    signal output out[4];
    var table[24] = [%s];
    var few[3] = [7, 2**200, -7];
    // These change the form in which the constants are kept, and the table's own copy of one.
    out[0] <-- (at ** 1) * 2**200 + (at < -7) + table[at];
    table[at] = table[at] * few[at %% 3];
    out[1] <-- table[at] + table[23 - at];
    out[2] <-- table[(at + 1) %% 24] >> 1;
    out[3] <-- at ** at;
}
template Lookups() {
    signal input at[24];
    signal output out[24][4];
    for (var i = 0; i < 24; i++) { out[i] <== Lookup()(at[i]); }
}
component main = Lookups();"""


@pytest.mark.heavy
@each_curve
def test_tables_of_constants_give_snarkjss_bytes(curve, tmp_path):
    table = [7, -7, 2**200, *edges(curve.scalars.order)[-21:]]
    wasm = compiled(TABLES % ", ".join(map(str, table)), tmp_path, "--prime", curve.name)
    file = WasmFile(wasm.read_bytes())
    before, after = file.bodies, WasmFile(with_quick_field(wasm.read_bytes())).bodies
    assert sum(map(len, after[81 : len(before)])) < sum(map(len, before[81:])) - 200
    (tmp_path / "input.json").write_text(text := json.dumps({"at": list(range(24))}))
    assert snarkjs("wtns", "calculate", wasm, tmp_path / "input.json", tmp_path / "w").returncode == 0
    theirs = split((tmp_path / "w").read_bytes())[2]
    ours = compute_witness(Generator.at(wasm), text.encode(), curve, len(theirs) // 32, Circom())
    assert ours.tobytes() == theirs


def filled(places, addresses, data):
    """Whether a function that copies these elements is rewritten. It must leave the same memory."""
    calls = " ".join(
        f"(call $copy (i32.add (i32.mul (i32.const {to}) (i32.const 40)) (local.get 0)) (i32.const {at}))"
        for to, at in zip(places, addresses, strict=True)
    )
    code = bytes(
        wasmtime.wat2wasm(f"""(module (memory (export "memory") 1) {data}
        (func $copy (param i32 i32) (memory.copy (local.get 0) (local.get 1) (i32.const 40)))
        (func (export "fill") (param i32) {calls}))""")
    )
    memories = []
    for each in (code, quick := with_quick_tables(code, 0)):
        store = wasmtime.Store()
        exports = wasmtime.Instance(store, wasmtime.Module(store.engine, each), []).exports(store)
        exports["fill"](store, 9000)
        memories.append(exports["memory"].read(store))
    assert memories[0] == memories[1]
    return quick != code


def test_only_a_long_run_of_known_constants_becomes_one_copy():
    noise = "".join(f"\\{byte:02x}" for byte in random.Random(4).randbytes(4000))
    data, places = f'(data (i32.const 100) "{noise}")', range(80)
    addresses = [100 + 40 * (7 * place % 100) for place in places]
    assert filled(places, addresses, data)
    assert filled([*range(40), *range(41, 81)], addresses, data)
    assert filled(places, addresses, f'{data} (data (i32.const 380) "{"x" * 40}")')
    assert not filled(places[:15], addresses[:15], data)
    assert not filled(places[::-1], addresses, data)
    assert not filled(places, [*addresses[:-1], 4080], data)
    assert not filled(places, addresses, f'{data} (data (i32.const 390) "x")')
    assert not filled(places, addresses, f'{data} (data "passive")')
