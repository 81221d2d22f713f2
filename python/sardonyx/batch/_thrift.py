"""Thrift's compact protocol without a schema, so that fields which we do not know survive an edit."""

import enum
import io
from typing import Any, NamedTuple, TypeAlias


class Kind(enum.IntEnum):
    TRUE = 1
    FALSE = 2
    BYTE = 3
    I16 = 4
    I32 = 5
    I64 = 6
    DOUBLE = 7
    BINARY = 8
    LIST = 9
    STRUCT = 12


class Field(NamedTuple):
    kind: int
    #: An int, bytes, a `Struct`, or for a list a `Field` with the items' kind and the items.
    value: Any


Struct: TypeAlias = dict[int, Field]

_INTEGERS = frozenset({Kind.I16, Kind.I32, Kind.I64})
# A field's header holds a boolean itself, but in a list it takes a byte.
_BOOLEANS = frozenset({Kind.TRUE, Kind.FALSE})
_LONG_LIST = 15


def items(struct: Struct, number: int) -> list[Any]:
    """The items of a list, which may be changed in place; none if it is absent."""
    return struct[number].value.value if number in struct else []


def list_of(kind: Kind, values: list[Any]) -> Field:
    return Field(Kind.LIST, Field(kind, values))


def decode(data: bytes) -> Struct:
    return _read_struct(io.BytesIO(data))


def encode(struct: Struct) -> bytes:
    out = bytearray()
    _write_value(out, Kind.STRUCT, struct)
    return bytes(out)


def _read_struct(stream: io.BytesIO) -> Struct:
    struct, number = {}, 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _read_value(stream, Kind.I16)
        struct[number] = Field(kind, None if kind in _BOOLEANS else _read_value(stream, kind))
    return struct


def _read_value(stream: io.BytesIO, kind: int) -> Any:
    if kind in _INTEGERS:
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == Kind.STRUCT:
        return _read_struct(stream)
    if kind == Kind.BINARY:
        return stream.read(_read_varint(stream))
    if kind == Kind.LIST:
        count, item = divmod(stream.read(1)[0], 16)
        count = _read_varint(stream) if count == _LONG_LIST else count
        return Field(item, [_read_value(stream, item) for _ in range(count)])
    if kind <= Kind.DOUBLE:
        return stream.read(8 if kind == Kind.DOUBLE else 1)
    raise OSError(f"Its footer holds a value of Thrift type {kind}, which Parquet does not use.")


def _read_varint(stream: io.BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift


def _write_value(out: bytearray, kind: int, value: Any) -> None:
    if kind in _INTEGERS:
        _write_varint(out, (value << 1) ^ (value >> 63))
    elif kind == Kind.STRUCT:
        _write_fields(out, value)
    elif kind == Kind.LIST:
        count = len(value.value)
        out.append(min(count, _LONG_LIST) << 4 | value.kind)
        if count >= _LONG_LIST:
            _write_varint(out, count)
        for item in value.value:
            _write_value(out, value.kind, item)
    else:
        if kind == Kind.BINARY:
            _write_varint(out, len(value))
        out += value


def _write_fields(out: bytearray, struct: Struct) -> None:
    previous = 0
    for number, (kind, value) in sorted(struct.items()):
        if 0 < number - previous < 16:
            out.append((number - previous) << 4 | kind)
        else:
            out.append(kind)
            _write_value(out, Kind.I16, number)
        if kind not in _BOOLEANS:
            _write_value(out, kind, value)
        previous = number
    out.append(0)


def _write_varint(out: bytearray, number: int) -> None:
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
