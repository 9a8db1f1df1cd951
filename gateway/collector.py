"""Python's garbage collector and the C library's heap, set for a server."""

import ctypes
import gc
import sys

OBJECTS_PER_COLLECTION = 50_000
OBJECTS_PER_TIDY = 5000
TIDIES_PER_FULL_COLLECTION = 10
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None  # musl has none.


def collect_seldom() -> None:
    """Imports and parsed prompts make thousands of objects that are not garbage. Looking through them is slow."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)


def spare_the_program() -> None:
    """What exists once the server has started stays for good, so no collection need visit it."""
    gc.freeze()
    collect_seldom()


def return_memory() -> None:
    """Call it once large requests have ended. glibc would keep what they freed, in case of more."""
    # The names in Python's cache of attributes lie scattered, and each keeps a megabyte of the heap from being freed.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    gc.collect()
    if _malloc_trim:
        _malloc_trim(0)


def tidy() -> None:
    """Call it between requests, when no prompt is being parsed. Failed calls leave cycles, which should not pile up."""
    young, _, collections = gc.get_count()
    if young > OBJECTS_PER_TIDY:
        gc.collect(2 if collections >= TIDIES_PER_FULL_COLLECTION else 1)
