"""Keeping a process's memory near what it holds, under glibc. Other allocators need no help."""

import ctypes
import sys

_ARENA_MAX = -8  # mallopt's name for it
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None


def share_one_heap() -> None:
    """Or what one thread has freed is of no use to the next. It is for a process that is all ours."""
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, 1)


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
