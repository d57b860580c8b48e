"""The C library's allocator, in the programs that carry large messages. Only glibc's is touched."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Reuse freed buffers, and hold up to 128 MiB of them at the top of the heap.

    By default glibc hands a large buffer back to the kernel, which then has to clear fresh pages for the
    next. That takes three quarters of gRPC's time on large messages. Call this before any thread starts.
    """
    if _GLIBC:
        for option, value in ((_ARENA_MAX, 1), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 128 << 20)):
            _GLIBC.mallopt(option, value)


def return_freed_memory() -> None:
    """Hand all free pages back, also those that lie between buffers in use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
