"""Returning freed memory to the system."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def give_back() -> None:
    """glibc keeps what a checkpoint, a recovery or the compiler has freed, which can be hundreds of megabytes."""
    if _trim:
        _trim(0)
