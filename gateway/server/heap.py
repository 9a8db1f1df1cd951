"""The garbage collector and malloc, set for a server. glibc would keep what large requests took, in case of more."""

import ctypes
import gc
import mmap
import sys
import time
from pathlib import Path

OBJECTS_PER_COLLECTION = 50_000
OBJECTS_PER_TIDY = 5000
BYTES_HELD_PER_OBJECT = 500
TIDIES_PER_FULL_COLLECTION = 10
GROWTH_BYTES = 4 * 1024 * 1024
WORKING_BYTES_PER_BYTE_HELD = 8
QUIET_TRIM_SECONDS = 10
"""What is freed later, such as an idle connection's buffers, makes nothing grow."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None


def tune_malloc() -> None:
    """Call it before any thread starts."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)  # A thread's own arena cannot be trimmed, and gains nothing under the GIL.
        # By default, blocks of up to 32 MB come from the heap, where the holes between them can double its size.
        _glibc.mallopt(_M_MMAP_THRESHOLD, 8 * 1024 * 1024)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 32 * 1024 * 1024)


def collect_seldom() -> None:
    """Imports and parsed prompts make thousands of objects that are not garbage. Looking through them is slow."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)


def freeze() -> None:
    """What exists once the server has started stays for good, so no collection need visit it."""
    gc.freeze()
    collect_seldom()


def tidy(held: int) -> None:
    """Call it between requests, when no prompt is being parsed. Failed calls leave cycles, which should not pile up.

    The requests in flight hold `held` bytes, and their objects are no reason to look.
    """
    young, _, collections = gc.get_count()
    if young > OBJECTS_PER_TIDY + held // BYTES_HELD_PER_OBJECT:
        gc.collect(2 if collections >= TIDIES_PER_FULL_COLLECTION else 1)


class Heap:
    def __init__(self) -> None:
        self._settled = sys.maxsize
        self._trimmed_at = time.monotonic()

    def trim_if_grown(self, held: int) -> None:
        """If the process has grown by more than the requests in flight explain, which hold `held` bytes."""
        if not _glibc:
            return
        resident, working = _resident_bytes(), WORKING_BYTES_PER_BYTE_HELD * held
        if resident - self._settled > GROWTH_BYTES + working:
            gc.collect()
            _glibc.malloc_trim(0)
            self._settled = _resident_bytes() - working
        elif not held and time.monotonic() - self._trimmed_at > QUIET_TRIM_SECONDS:
            _glibc.malloc_trim(0)
            self._trimmed_at = time.monotonic()
        self._settled = min(self._settled, resident)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
