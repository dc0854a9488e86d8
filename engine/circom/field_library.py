"""Gives a circuit's .wasm quicker arithmetic, which is where its time goes.

circom begins every program with the same library, on 32-bit limbs. Its lowest routines are replaced by ones
that give the same bytes, and its operators by ones that give the same values.
"""

import hashlib
import re

import wasmtime

from engine.circom.field_operators import operators
from engine.circom.field_routines import routines
from engine.circom.field_tables import with_quick_tables
from engine.circom.wasm_file import WasmFile
from engine.curves import BLS12_381, BN254

_FUNCTIONS = 81
_CALL = re.compile(r"call \$([\w.]+)")
# The SHA-256 of the library's code: from circom 2.0.3 to 2.0.6, and from 2.0.8 to 2.2.3.
_PRIMES = {
    "9262c5d92077f59e7db7468e9b932c1aae076954c0cf52d85b10cf01d0bceaa7": BN254.scalars.order,
    "6f86317cec6964d429f0f1861bccab4d21ef1572c1b9012db64c3c06a30c66f8": BN254.scalars.order,
    "8436da3b7f5592873bb358cf1459a243e58637af17a898900e9855e93dbe0ff4": BLS12_381.scalars.order,
    "cfbf1a3337b0d0e5dcce64cdbd7756c13f1b5b05233bb3d71026cc1633c47344": BLS12_381.scalars.order,
}
PLACES = {
    "int_isZero": 2,
    "int_eq": 4,
    "int_gt": 5,
    "int_gte": 6,
    "int_add": 7,
    "int_sub": 8,
    "int_inverseMod": 15,
    "F1m_add": 16,
    "F1m_sub": 17,
    "F1m_neg": 18,
    "F1m_mul": 20,
    "F1m_fromMontgomery": 24,
    "F1m_exp": 30,
    "isTrue": 35,
    "toNormal": 38,
    "toInt": 43,
    "add": 44,
    "sub": 45,
    "eq": 48,
    "neq": 49,
    "gt": 50,
    "geq": 51,
    "lt": 52,
    "leq": 53,
    "mul": 54,
    "idiv": 55,
    "mod": 56,
    "pow": 59,
    "shl": 68,
    "shr": 69,
    "band": 71,
    "bor": 73,
    "bxor": 75,
}
"""Where each routine lies among the library's functions."""
COPY = 33
"""The place of the routine that copies an element, which is called and not replaced."""


def with_quick_field(code: bytes) -> bytes:
    """A program whose library is not recognised is given back as it is."""
    file = WasmFile(code)
    prime = _PRIMES.get(hashlib.sha256(b"".join(file.bodies[:_FUNCTIONS])).hexdigest())
    if not prime or (first := file.imported_functions()) is None:
        return code
    texts = routines(prime) | operators(prime)
    # A function NAME.something is added to the module with the type of NAME. NAME.library has its old body.
    added = sorted({name for text in texts.values() for name in _CALL.findall(text)} - {*PLACES, "copy"})
    places = PLACES | {"copy": COPY} | {name: len(file.bodies) + at for at, name in enumerate(added)}
    linked = _CALL.sub(lambda call: f"call {first + places[call[1]]}", " ".join(texts.values()))
    module = WasmFile(bytes(wasmtime.wat2wasm(f"(module (memory 0) {linked})")))
    bodies = {f"{name}.library": file.bodies[place] for name, place in PLACES.items()}
    bodies |= zip(texts, module.bodies, strict=True)
    quick = file.with_bodies(
        {place: bodies[name] for name, place in PLACES.items()},
        [(PLACES[name.partition(".")[0]], bodies[name]) for name in added],
    )
    return with_quick_tables(quick, first + COPY)
