"""A Messages request on its way to Claude: the thinking that may go with it, and its betas."""

import re
from collections.abc import Iterator
from typing import Any

from adapters.core import protection
from adapters.core.conversation import Adjustments
from adapters.core.jsonio import Json, objects, text_of
from adapters.core.signed import FOREIGN_SIGNATURE, TOKEN_PREFIX

THOUGHTS = ("thinking", "redacted_thinking")
MAX_BETAS = 64
_BETA = re.compile(r"[A-Za-z0-9._-]{1,100}")
_BETAS_REFUSED = re.compile(r"Unexpected value\(s\)")
_FIELD_REFUSED = re.compile(r"([\w.]{1,200}): Extra inputs are not permitted")
_GUARANTEES = ("format", "strict", "output_config", "tools", "tool_choice", *protection.FIELDS)
_ABSENT = object()


def as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if content and type(content) is str else content or []


def all_blocks(body: Json) -> Iterator[Json]:
    """Every tool and block, with those that results and documents hold."""
    yield from body.get("tools") or ()
    pending = [body.get("system"), *[message["content"] for message in body["messages"]]]
    for content in pending:
        for block in content if type(content) is list else ():
            if type(block) is dict:
                yield block
                if block.get("type") == "tool_result":
                    pending.append(block.get("content"))
                elif block.get("type") == "document":
                    pending += [source.get("content") for source in objects(block.get("source"))]


def read_betas(header: str | None, listed: list[str]) -> list[str]:
    """From the header and the body. Only what is a plain name can go into a header of ours."""
    names = dict.fromkeys(name.strip() for name in [*(header or "").split(","), *listed])
    return [name for name in names if _BETA.fullmatch(name)][:MAX_BETAS]


def refused_betas(message: str, betas: list[str]) -> list[str]:
    if not _BETAS_REFUSED.search(message):
        return []
    named = {word.strip(".") for word in _BETA.findall(message)}
    return [beta for beta in betas if beta in named]


def refused_field(message: str) -> list[str] | None:
    """The path of the field that Claude says it does not know, if the request can do without it."""
    found = _FIELD_REFUSED.search(message)
    path = found[1].split(".") if found else None
    return path if path and path[-1] not in _GUARANTEES else None


def drop_field(value: Any, path: list[str]) -> bool:
    """Remove it from every item of the lists on its path, which also names the types of blocks on the way."""
    if type(value) is list:
        return any([drop_field(item, path[1:]) for item in value]) if len(path) > 1 else False  # noqa: C419
    if type(value) is not dict:
        return False
    step, *rest = path
    if not rest:
        return value.pop(step, _ABSENT) is not _ABSENT
    if type(value.get(step)) in (dict, list):
        return drop_field(value[step], rest)
    return value.get("type", "custom") == step and drop_field(value, rest)


def drop_thinking(body: Json, adjustments: Adjustments, *, rejected: bool) -> None:
    """Leave out what another family thought or, once Claude has `rejected` a signature, all of it."""
    has_dropped = False
    for message in body["messages"]:
        if message["role"] == "assistant" and type(content := message["content"]) is list:
            kept = [
                block for block in content if block.get("type") not in THOUGHTS or not (rejected or _is_foreign(block))
            ]
            if len(kept) < len(content):
                message["content"], has_dropped = kept or None, True
    if has_dropped:
        body["messages"] = [message for message in body["messages"] if message["content"] is not None]
    if rejected or has_dropped:
        reason = "Claude rejected a signature, so earlier thinking was left out" if rejected else FOREIGN_SIGNATURE
        adjustments["thinking"] = reason


def think_if_possible(body: Json, adjustments: Adjustments) -> None:
    """On a budget, Claude cannot begin to think in the middle of a tool loop."""
    if body.get("thinking", {}).get("type") == "enabled" and _loop_lacks_thinking(body["messages"]):
        stop_thinking(body)
        adjustments["thinking"] = "this tool loop's thinking was not found, so thinking is off until it ends"


def stop_thinking(body: Json) -> None:
    body.pop("thinking", None)
    if management := body.get("context_management"):  # Claude refuses to clear thinking that is off.
        edits = objects(management.get("edits"))
        kept = [edit for edit in edits if not text_of(edit.get("type")).startswith("clear_thinking")]
        body["context_management"] = {**management, "edits": kept}
        if not kept:
            del body["context_management"]


def _is_foreign(block: Json) -> bool:
    signature = block.get("signature") or block.get("data")
    return type(signature) is not str or signature.startswith(TOKEN_PREFIX)


def _loop_lacks_thinking(messages: list[Json]) -> bool:
    """Whether a tool loop is open, and its first turn does not begin with thinking."""
    opening: list[Json] = []
    for message in reversed(messages):
        blocks = as_blocks(message["content"])
        if message["role"] == "assistant":
            opening = blocks
        elif message["role"] == "user" and not any(block.get("type") == "tool_result" for block in blocks):
            break
    return bool(opening) and opening[0].get("type") not in THOUGHTS
