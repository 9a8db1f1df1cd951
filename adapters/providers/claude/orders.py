"""Keeps the words by which the gateway asked for a tool call, in a conversation that is passed through.

Claude's thinking is bound to its prompt, so those words must be there in later turns too. They travel in front of the
first signature of the reply, which clients return whole.
"""

import re

from adapters.core import Json, text_of
from adapters.core.signed import TOKEN_PREFIX
from adapters.providers.claude.blocks import add_words

_MARK = f"{TOKEN_PREFIX}order:"
_MARKED = re.compile(re.escape(_MARK) + "((?:[0-9a-f]{2}){1,2000}):")
_SIGNATURE_FIELDS = {"thinking": "signature", "signature_delta": "signature", "redacted_thinking": "data"}


def mark_order(block: Json, order: str) -> bool:
    """For a block or a delta. False if it holds no signature."""
    field = _SIGNATURE_FIELDS.get(text_of(block.get("type")), "")
    if signature := text_of(block.get(field)):
        block[field] = f"{_MARK}{order.encode().hex()}:{signature}"
    return bool(signature)


def restore_orders(body: Json) -> None:
    """Put the words back where they were, and give Claude its own signatures."""
    messages: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "assistant" and type(content := message["content"]) is list:
            for block in content:
                field = _SIGNATURE_FIELDS.get(text_of(block.get("type")))
                if field and (marked := _MARKED.match(text_of(block.get(field)))):
                    add_words(messages, bytes.fromhex(marked[1]).decode(errors="replace"))
                    block[field] = block[field][marked.end() :]
                    break
        messages.append(message)
    body["messages"] = messages
