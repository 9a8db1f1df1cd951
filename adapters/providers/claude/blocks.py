"""The blocks of a Messages body."""

from collections.abc import Iterator
from typing import Any

from adapters.core import Json, objects

THOUGHTS = ("thinking", "redacted_thinking")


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


def add_words(messages: list[Json], words: str) -> None:
    """In the user's name, at the end. A system message that closes the history stays last."""
    last = next((message for message in reversed(messages) if message["role"] != "system"), None)
    if last and last["role"] == "user":
        last["content"] = [*as_blocks(last["content"]), {"type": "text", "text": words}]
    else:
        messages.append({"role": "user", "content": [{"type": "text", "text": words}]})
