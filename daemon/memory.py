"""Returns freed memory to the system."""

import ctypes

_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", None)
_ARENA_MAX = -8


def share_one_heap() -> None:
    """Make all threads use one heap. Otherwise what one thread has freed is of no use to the others."""
    if _trim:
        _libc.mallopt(_ARENA_MAX, 1)


def give_back() -> None:
    """Release what glibc keeps after a checkpoint, a recovery or a compilation, which can be hundreds of megabytes."""
    if _trim:
        _trim(0)
