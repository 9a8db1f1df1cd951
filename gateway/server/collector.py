"""Python's garbage collector, set for a server."""

import gc

OBJECTS_PER_COLLECTION = 50_000
OBJECTS_PER_TIDY = 5000
TIDIES_PER_FULL_COLLECTION = 10


def collect_seldom() -> None:
    """Imports and parsed prompts make thousands of objects that are not garbage. Looking through them is slow."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)


def freeze() -> None:
    """What exists once the server has started stays for good, so no collection need visit it."""
    gc.freeze()
    collect_seldom()


def tidy() -> None:
    """Call it between requests, when no prompt is being parsed. Failed calls leave cycles, which should not pile up."""
    young, _, collections = gc.get_count()
    if young > OBJECTS_PER_TIDY:
        gc.collect(2 if collections >= TIDIES_PER_FULL_COLLECTION else 1)
