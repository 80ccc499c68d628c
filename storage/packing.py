"""Packs nested plain data that holds NumPy arrays as msgpack. Unlike pickle, unpacking runs no code."""

import io
from collections.abc import Iterator
from itertools import chain
from tokenize import TokenError
from typing import Any

import msgpack
import numpy as np

from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.storage.migrations import migrated

_ARRAY = 1
"""The data of this msgpack extension type is an array in NumPy's .npy format."""
_MANY = 10_000


def pack(state: State | list[Any]) -> bytes:
    packed: bytes = msgpack.packb(state, default=_pack_array)
    return packed


def pieces(value: Any) -> Iterator[bytes | memoryview]:
    """Yield a value's packed form in pieces, so that large arrays are not copied and the GIL is never held for long."""
    if isinstance(value, dict):
        yield msgpack.Packer().pack_map_header(len(value))
        for part in chain.from_iterable(value.items()):
            yield from pieces(part)
    elif isinstance(value, list) and len(value) > _MANY:
        yield msgpack.Packer().pack_array_header(len(value))
        for at in range(0, len(value), _MANY):
            some = value[at : at + _MANY]
            yield pack(some)[len(msgpack.Packer().pack_array_header(len(some))) :]
    elif isinstance(value, np.ndarray) and value.size > _MANY and value.flags.c_contiguous:
        np.lib.format.write_array_header_1_0(file := io.BytesIO(), np.lib.format.header_data_from_array_1_0(value))
        yield b"\xc9" + (file.tell() + value.nbytes).to_bytes(4) + bytes([_ARRAY]) + file.getvalue()
        yield value.reshape(-1).view(np.uint8).data
    else:
        yield pack(value)


def unpack(packed: bytes) -> State:
    """Unpack a map. Any state of an earlier format in it comes out in today's."""
    try:
        state = msgpack.unpackb(packed, ext_hook=_unpack_array, object_hook=migrated)
    except (ValueError, TypeError, SyntaxError, TokenError, EOFError, MemoryError, msgpack.UnpackException) as error:
        raise InputError(f"damaged, or not written by offbeat ({error})") from error
    if not isinstance(state, dict):
        raise InputError("not written by offbeat")
    return state


def _pack_array(array: Any) -> Any:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, allow_pickle=False)
    return msgpack.ExtType(_ARRAY, file.getvalue())


def _unpack_array(_code: int, data: bytes) -> Any:
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
