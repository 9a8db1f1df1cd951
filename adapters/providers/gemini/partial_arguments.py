"""A call's arguments, put together from pieces that are addressed by JSON path."""

import re
from typing import Any

from adapters.core import Json

_STEP = re.compile(r"""\[(\d+)\]|\['(.*?)'\]|\["(.*?)"\]|\.([^.\[]+)""")


def assemble(pieces: list[Json]) -> Json:
    values: dict[str, list[Any]] = {}
    for piece in pieces:
        value = next((piece[name] for name in ("stringValue", "numberValue", "boolValue") if name in piece), None)
        if value is not None or "nullValue" in piece:
            values.setdefault(piece["jsonPath"], []).append(value)
    arguments: Json = {}
    for path, parts in values.items():
        steps = [int(index) if index else "".join(names) for index, *names in _STEP.findall(path)]
        _put(arguments, steps, "".join(parts) if isinstance(parts[0], str) else parts[-1])
    return arguments


def _put(holder: Any, steps: list[int | str], value: Any) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        fresh = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(step, str):
            holder.setdefault(step, fresh)
        elif step >= len(holder):
            holder.append(fresh)
        holder = holder[step]
