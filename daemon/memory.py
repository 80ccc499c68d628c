"""Returning freed memory to the system."""

import ctypes

_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", None)
_ARENA_MAX = -8


def share_one_heap() -> None:
    """Otherwise glibc gives each thread its own, and what one has freed is of no use to the others."""
    if _trim:
        _libc.mallopt(_ARENA_MAX, 1)


def give_back() -> None:
    """glibc keeps what a checkpoint, a recovery or the compiler has freed, which can be hundreds of megabytes."""
    if _trim:
        _trim(0)
