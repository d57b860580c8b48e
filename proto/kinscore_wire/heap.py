"""Settings of the C library's allocator, for the programs that carry large messages."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Let glibc reuse freed buffers, and hold up to 128 MiB of them at the top of its heap.

    By default it hands a large buffer back to the kernel, which then has to clear fresh pages for the next.
    That takes three quarters of gRPC's time on large messages. Call this before any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_ARENA_MAX, 1), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 128 << 20)):
            ctypes.CDLL(None).mallopt(option, value)
