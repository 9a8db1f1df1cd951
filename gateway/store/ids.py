"""The ids of files and jobs. Each holds its time, so it can mark a place in a list even after it is deleted."""

import os

_TIME_DIGITS = 14
ID_PATTERN = "[0-9a-f]{32}"
"""What follows the prefix."""


def id_at(now: float) -> str:
    return f"{int(now * 1e6):0{_TIME_DIGITS}x}{os.urandom(9).hex()}"


def microseconds_of(digits: str) -> int:
    return int(digits[:_TIME_DIGITS], 16)
