"""Output for people and for programs."""

import re
from collections.abc import Sequence
from typing import Any

import orjson
import typer

from adapters.core import dumps

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Text from a request or from Vertex must not steer the terminal."""
    typer.secho(_CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text), err=err, nl=nl, **style)


def print_json(value: object) -> None:
    typer.echo(dumps(value, orjson.OPT_INDENT_2))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Columns that are never wrapped or cut, so that a name can be copied or searched for."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
