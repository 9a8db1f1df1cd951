"""The betas of a request that is passed through to Claude, and doing without those that Vertex refuses."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adapters.core import Adjustments, Json, protection
from adapters.planning import Recovery

MAX_BETAS = 64
MAX_REFUSED_FIELDS = 6
_BETA = re.compile(r"[A-Za-z0-9._-]{1,100}")
_BETAS_REFUSED = re.compile(r"Unexpected value\(s\)")
_FIELD_REFUSED = re.compile(r"([\w.]{1,200}): Extra inputs are not permitted")
_GUARANTEES = ("format", "strict", "output_config", "tools", "tool_choice", *protection.FIELDS)
_ABSENT = object()


def read_betas(header: str | None, listed: list[str]) -> list[str]:
    """From the header and the body. Only what is a plain name can go into a header of ours."""
    names = dict.fromkeys(name.strip() for name in [*(header or "").split(","), *listed])
    return [name for name in names if _BETA.fullmatch(name)][:MAX_BETAS]


def accepted_betas(betas: list[str], recovery: Recovery, adjustments: Adjustments) -> list[str]:
    kept = recovery.unrefused_betas(betas)
    if len(kept) < len(betas):
        adjustments["anthropic-beta"] = "Vertex AI refused it"
    return kept


def drop_refused_fields(body: Json, recovery: Recovery, adjustments: Adjustments) -> None:
    for path in recovery.refused_fields:
        _drop_field(body, path)
        adjustments[path[-1]] = "it belongs to a beta that Vertex AI does not have"


def after_beta(recovery: Recovery, message: str, betas: list[str]) -> Recovery | None:
    named = {word.strip(".") for word in _BETA.findall(message)} if _BETAS_REFUSED.match(message) else ()
    refused = [beta for beta in betas if beta in named]
    return recovery.without_betas(refused) if refused else None


def after_field(recovery: Recovery, message: str, sent: Json) -> Recovery | None:
    """Without a field that Claude does not know, if the request can do without it."""
    found = _FIELD_REFUSED.match(message)
    if not found or len(recovery.refused_fields) >= MAX_REFUSED_FIELDS:
        return None
    path = tuple(found[1].split("."))
    is_dropped = path[-1] not in _GUARANTEES and _drop_field(sent, path)
    return replace(recovery, refused_fields=(*recovery.refused_fields, path)) if is_dropped else None


def _drop_field(value: Any, path: Sequence[str]) -> bool:
    """Remove it from every item of the lists on its path, which also names the types of blocks on the way."""
    if type(value) is list:
        return any([_drop_field(item, path[1:]) for item in value]) if len(path) > 1 else False  # noqa: C419
    if type(value) is not dict:
        return False
    step, *rest = path
    if not rest:
        return value.pop(step, _ABSENT) is not _ABSENT
    if type(value.get(step)) in (dict, list):
        return _drop_field(value[step], rest)
    return value.get("type", "custom") == step and _drop_field(value, rest)
