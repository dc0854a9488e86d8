"""Turns a circuit's tables of constants into one copy each.

circom fills a table with a call for each element, on every use of the template that has it. For Poseidon
those calls take half of the witness's time. A constant's value never changes, so the table's bytes are known
ahead, and can be copied from a segment of data.
"""

import re
from collections.abc import Iterator

from engine.circom.wasm_file import WasmFile, decoded, signed, unsigned

_ELEMENT_BYTES = 40
_SHORTEST_TABLE = 16
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x3f]"
_I32_CONST, _MEMORY_INIT = b"\x41", b"\xfc\x08"


def with_quick_tables(code: bytes, copy: int) -> bytes:
    """`copy` is the number of the library's function that copies an element."""
    # This is copy(INDEX * 40 + a local, ADDRESS). The first group is the code that gives the destination.
    one_copy = re.compile(
        rb"(\x41(%b)\x41\x28\x6c\x20([\x00-\x7f])\x6a)\x41(%b)\x10%b"
        % (_NUMBER, _NUMBER, re.escape(unsigned(copy)))
    )
    file = WasmFile(code)
    segments = file.initial_data()
    tables: dict[bytes, int] = {}

    def constant(address: int) -> bytes | None:
        # A later segment is written over an earlier one.
        for start, data in reversed(segments):
            if start < address + _ELEMENT_BYTES and address < start + len(data):
                is_within = start <= address <= start + len(data) - _ELEMENT_BYTES
                return data[address - start : address - start + _ELEMENT_BYTES] if is_within else None
        return None

    def rewritten(body: bytes) -> bytes:
        parts, done = [], 0
        for run in _runs(one_copy.finditer(body)):
            elements = [element for each in run if (element := constant(decoded(each[4])))]
            if len(elements) == len(run):
                segment = tables.setdefault(table := b"".join(elements), len(segments) + len(tables))
                arguments = run[0][1] + _I32_CONST + signed(0) + _I32_CONST + signed(len(table))
                parts += [body[done : run[0].start()], arguments, _MEMORY_INIT, unsigned(segment), b"\0"]
                done = run[-1].end()
        return b"".join([*parts, body[done:]])

    bodies = {place: rewritten(body) for place, body in enumerate(file.bodies)}
    return WasmFile(file.with_bodies(bodies)).with_passive_data(list(tables)) if tables else code


def _runs(copies: Iterator[re.Match[bytes]]) -> Iterator[list[re.Match[bytes]]]:
    """The long runs of copies to one element after another, each without its first.

    The first is left as it is because the code is searched and not parsed, so that match could begin within
    an instruction. The others each follow a call.
    """
    runs: list[list[re.Match[bytes]]] = []
    for each in copies:
        last = runs[-1][-1] if runs else None
        if last and (last.end(), last[3], decoded(last[2]) + 1) == (each.start(), each[3], decoded(each[2])):
            runs[-1].append(each)
        else:
            runs.append([each])
    return (run[1:] for run in runs if len(run) >= _SHORTEST_TABLE)
