"""Just enough of WebAssembly's binary format to size a module's memory and to change its code and data."""

import io
from collections.abc import Iterator, Mapping, Sequence

_HEADER_BYTES = 8
_IMPORTS, _FUNCTIONS, _MEMORY, _CODE, _DATA, _DATA_COUNT = 2, 3, 5, 10, 11, 12
_AT_A_CONSTANT, _PASSIVE, _END = b"\0\x41", b"\1", b"\x0b"
_PAGE_BYTES = 2**16


class WasmFile:
    """The sections of a module. A file that is cut short gives a ValueError."""

    def __init__(self, data: bytes) -> None:
        self._header, self._sections = data[:_HEADER_BYTES], list(_sections(data[_HEADER_BYTES:]))
        code = io.BytesIO(dict(self._sections).get(_CODE, b"\0"))
        self.bodies = [_sized(code) for _ in range(_number(code))]
        """Those of the module's own functions, which are numbered after its imported ones."""

    def initial_memory(self) -> int:
        """The size in bytes of the module's own memory as it starts, or 0 if it has none."""
        memories = io.BytesIO(dict(self._sections).get(_MEMORY, b"\0"))
        if not _number(memories):
            return 0
        _flags, pages = _number(memories), _number(memories)
        return pages * _PAGE_BYTES

    def imported_functions(self) -> int | None:
        """How many functions the module imports, or None if it imports anything else, as no circuit does."""
        imports = io.BytesIO(dict(self._sections).get(_IMPORTS, b"\0"))
        for _ in range(count := _number(imports)):
            _module, _name, kind, _type = _sized(imports), _sized(imports), _number(imports), _number(imports)
            if kind:
                return None
        return count

    def with_bodies(
        self, replacements: Mapping[int, bytes], added: Sequence[tuple[int, bytes]] = ()
    ) -> bytes:
        """The module with other bodies at these places of `bodies`, and with more functions after its own.

        An added function is the place of one that has the same type, and a body.
        """
        declared = io.BytesIO(dict(self._sections).get(_FUNCTIONS, b"\0"))
        types = [unsigned(_number(declared)) for _ in range(_number(declared))]
        if len(types) != len(self.bodies):
            raise ValueError("a function has no type or no body")
        bodies = [replacements.get(place, body) for place, body in enumerate(self.bodies)]
        changed = {
            _FUNCTIONS: _vector(types + [types[place] for place, _ in added]),
            _CODE: _vector([_with_size(body) for body in bodies + [body for _, body in added]]),
        }
        return self._joined([(kind, changed.get(kind, data)) for kind, data in self._sections])

    def initial_data(self) -> list[tuple[int, bytes]]:
        """Each segment's address and bytes, or none of them if any has no fixed address."""
        stream, segments = io.BytesIO(dict(self._sections).get(_DATA, b"\0")), []
        for _ in range(_number(stream)):
            if stream.read(len(_AT_A_CONSTANT)) != _AT_A_CONSTANT:
                return []
            address = _number(stream) % 2**32
            if stream.read(1) != _END:
                return []
            segments.append((address, _sized(stream)))
        return segments

    def with_passive_data(self, added: Sequence[bytes]) -> bytes:
        """The module with more segments after its own, which only `memory.init` copies into memory."""
        stream = io.BytesIO(dict(self._sections)[_DATA])
        count = unsigned(_number(stream) + len(added))
        segments = count + stream.read() + b"".join(_PASSIVE + _with_size(data) for data in added)
        sections = []
        for kind, data in self._sections:
            # Code may name a segment only if their count comes before it.
            if kind == _CODE:
                sections.append((_DATA_COUNT, count))
            if kind != _DATA_COUNT:
                sections.append((kind, segments if kind == _DATA else data))
        return self._joined(sections)

    def _joined(self, sections: Sequence[tuple[int, bytes]]) -> bytes:
        return self._header + b"".join(bytes([kind]) + _with_size(data) for kind, data in sections)


def _sections(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = io.BytesIO(data)
    while kind := stream.read(1):
        yield kind[0], _sized(stream)


def _sized(stream: io.BytesIO) -> bytes:
    if len(data := stream.read(size := _number(stream))) < size:
        raise ValueError("cut short")
    return data


def _number(stream: io.BytesIO) -> int:
    """Reads an unsigned LEB128 number, which has seven bits in each of up to five bytes."""
    value = 0
    for shift in range(0, 35, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("a damaged number")


def decoded(number: bytes) -> int:
    return _number(io.BytesIO(number))


def signed(number: int) -> bytes:
    """Encodes a number that is not negative, for a place where one could be."""
    return bytes([number]) if number < 0x40 else bytes([number & 0x7F | 0x80]) + signed(number >> 7)


def unsigned(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + unsigned(number >> 7)


def _with_size(data: bytes) -> bytes:
    return unsigned(len(data)) + data


def _vector(items: Sequence[bytes]) -> bytes:
    return unsigned(len(items)) + b"".join(items)
