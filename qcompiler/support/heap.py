"""Keeping a process's memory near what it holds, under glibc. Other allocators need no help."""

import atexit
import ctypes
import gc
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # mallopt's names
_LARGEST_IN_THE_HEAP, _MOST_SPARE = 1 << 23, 1 << 26  # bytes
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None


def tune_the_heap() -> None:
    """It is for a process that is all ours."""
    atexit.register(gc.freeze)  # or Python spends a fifth of a second on garbage that goes with the process anyway
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, 1)  # or what one thread has freed is of no use to the next
        _glibc.mallopt(_MMAP_THRESHOLD, _LARGEST_IN_THE_HEAP)  # small blocks would split the holes of large ones
        _glibc.mallopt(_TRIM_THRESHOLD, _MOST_SPARE)


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
