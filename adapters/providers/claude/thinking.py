"""The thinking in a Messages body: which of it may go to Claude, and when Claude cannot think."""

from adapters.core import Adjustments, Json, objects, text_of
from adapters.core.signed import FOREIGN_SIGNATURE, TOKEN_PREFIX
from adapters.providers.claude.blocks import THOUGHTS, as_blocks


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


def drop_unbound_thinking(body: Json, adjustments: Adjustments) -> None:
    """Have Claude leave out just the blocks whose prefix has changed, as when a client compacts its history."""
    thinking = body.get("thinking", {"type": "adaptive"})
    body["thinking"] = {**thinking, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    adjustments["thinking"] = "thinking from before the history was edited was left out"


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
