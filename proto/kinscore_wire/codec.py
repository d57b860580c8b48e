"""Arrays, settings and column views, to and from bytes. The ledger and the store keep this form too."""

import math
import struct
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from pydantic import TypeAdapter

from kinscore.arrays import Arrays
from kinscore.errors import ProtocolError
from kinscore.result import ColumnDifference
from kinscore.settings import Settings
from kinscore_wire.v1 import study_pb2

COLUMN_VIEW = TypeAdapter(tuple[ColumnDifference, ...])
"""As a site writes it, and as it and the operator read it."""

_FORMAT = 1
_DTYPES = {
    name: np.dtype(name).newbyteorder("<") for name in ("float64", "int64", "uint64", "uint32", "uint8")
}
_LENGTH = struct.Struct("<Q")
_MAX_INDEX = 1 << 16
_MAX_DIMENSIONS = 8
_Index: TypeAlias = tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]


def _padding(size: int) -> int:
    return -size % 8


def pack(arrays: Arrays) -> bytes:
    """The same arrays always give the same bytes."""
    named = sorted(arrays.items())
    parts: list[bytes | memoryview] = [_head(tuple((name, a.dtype, a.shape) for name, a in named))]
    for _, value in named:
        array = np.asarray(value, dtype=value.dtype.newbyteorder("<"), order="C")
        parts += [array.reshape(-1).view(np.uint8).data, bytes(_padding(array.nbytes))]
    return b"".join(parts)


def unpack(buffer: bytes) -> dict[str, NDArray[Any]]:
    """Read-only views of `buffer`, so no claimed shape can cause an allocation."""
    try:
        (length,) = _LENGTH.unpack_from(buffer)
        if length > _MAX_INDEX:
            raise ValueError("the index is too long")
        offset = _LENGTH.size + length + _padding(length)
        arrays = {}
        for name, dtype, shape in _index(buffer[_LENGTH.size : _LENGTH.size + length]):
            array = arrays[name] = np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape)
            offset += array.nbytes + _padding(array.nbytes)
        if offset != len(buffer):
            raise ValueError("its length does not match its index")
    except (struct.error, DecodeError, ValueError, OverflowError) as error:
        raise ProtocolError(f"A buffer of arrays is malformed: {error}.") from None
    return arrays


# Cached, as a blind pair repeats a few indexes a thousand times.
@lru_cache(maxsize=32)
def _head(entries: _Index) -> bytes:
    index = study_pb2.ArrayIndex(format=_FORMAT)
    for name, dtype, shape in entries:
        index.arrays.add(name=name, dtype=_DTYPES[dtype.name].name, shape=shape)
    encoded = index.SerializeToString(deterministic=True)
    return _LENGTH.pack(len(encoded)) + encoded + bytes(_padding(len(encoded)))


@lru_cache(maxsize=32)
def _index(encoded: bytes) -> _Index:
    index = study_pb2.ArrayIndex.FromString(encoded)
    if index.format != _FORMAT:
        raise ValueError(f"its format is {index.format}, and this version reads {_FORMAT}")
    if len({entry.name for entry in index.arrays}) < len(index.arrays) or any(
        entry.dtype not in _DTYPES or len(entry.shape) > _MAX_DIMENSIONS for entry in index.arrays
    ):
        raise ValueError("an array has an unknown type, too many dimensions or a repeated name")
    return tuple((entry.name, _DTYPES[entry.dtype], tuple(entry.shape)) for entry in index.arrays)


def settings_to_wire(settings: Settings) -> study_pb2.Settings:
    return study_pb2.Settings(**settings.model_dump())


def settings_from_wire(message: study_pb2.Settings) -> Settings:
    """Raises `InputError` for a value out of range."""
    # Stored terms are read here too: format 1 had real rows only, and format 2 marked its modes.
    values = {name: getattr(message, name) for name in Settings.model_fields} | {
        "mode": message.mode.removesuffix("/2"),
        "seed": message.seed if message.HasField("seed") else None,
        "sample": message.sample or "real",
    }
    return Settings.checked(**values)
