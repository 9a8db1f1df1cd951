"""Prompt caching. A write costs a quarter more than plain input, so a prefix is marked only if reuse is likely."""

from adapters.core import Adjustments, Json
from adapters.planning.history import OPENING
from adapters.planning.plan import CachePolicy
from adapters.providers.claude.blocks import THOUGHTS

MAX_MARKS = 4


def mark_prefixes(body: Json, policy: CachePolicy) -> None:
    """For a body in which the client has marked nothing. Claude ignores a mark on too short a prefix."""
    messages = body["messages"]
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    is_greeting = bool(replies) and messages[0]["content"] == [{"type": "text", "text": OPENING}]
    is_continuing = any(place < len(messages) - 1 for place in replies[is_greeting:])
    if policy == "off" or not (is_continuing or policy == "always"):
        return
    mark = {"type": "ephemeral"}
    mark_last(body.get("system") or body.get("tools") or [], mark)
    if is_continuing:
        # Where the previous request ended. Claude looks back only 20 blocks from a mark for an earlier entry.
        mark_last(messages[replies[-1] - 1]["content"], mark)
    mark_last(messages[-1]["content"], mark)


def limit_marks(body: Json, blocks: list[Json], adjustments: Adjustments) -> bool:
    """Bring the client's own marks, on the body and all its `blocks`, within Claude's rules. False if it made none."""
    marked = [each for each in (*blocks, body) if each.get("cache_control")]
    for holder in marked[:-MAX_MARKS]:
        del holder["cache_control"]
        adjustments["cache_control"] = f"Claude takes {MAX_MARKS} marks, so the last were kept"
    has_short = False
    for holder in marked[-MAX_MARKS:]:
        if type(mark := holder["cache_control"]) is not dict:
            continue
        mark = holder["cache_control"] = {name: value for name, value in mark.items() if name != "scope"}
        if has_short and mark.get("ttl") == "1h":
            del mark["ttl"]
            adjustments["cache_control"] = "a mark for an hour cannot follow one for five minutes"
        has_short = mark.get("ttl") != "1h"
    return bool(marked)


def mark_last(blocks: list[Json], mark: Json) -> None:
    if blocks and blocks[-1].get("type") not in THOUGHTS:
        blocks[-1] = {**blocks[-1], "cache_control": mark}
