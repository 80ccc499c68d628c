"""msgpack for nested plain data that holds NumPy arrays. Unpacking runs no code: it is not pickle."""

import io
from tokenize import TokenError
from typing import Any

import msgpack
import numpy as np

from offbeat.online.errors import InputError
from offbeat.online.state import State

_ARRAY = 1
"""The msgpack extension type whose data is an array in NumPy's .npy format."""


def pack(state: State) -> bytes:
    packed: bytes = msgpack.packb(state, default=_pack_array)
    return packed


def unpack(packed: bytes) -> State:
    try:
        state = msgpack.unpackb(packed, ext_hook=_unpack_array)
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
