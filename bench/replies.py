"""What the canned upstream says, in each provider's words."""

import random
from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson

Json = dict[str, Any]

LAST_WORD = "finis"
"""Every reply ends with it, so a reply without it is wrong."""
SIGNATURE = "U2lnbmVk" + "c2lnbmF0dXJl" * 50
ARGUMENTS = {"path": LAST_WORD}
TOOL = "tool_0"
DIMENSIONS = 768
_STEP = {"type": "model_output", "content": [{"type": "text", "text": LAST_WORD}]}
_INTERACTION = orjson.dumps({"id": "canned", "status": "completed", "steps": [_STEP]})
FIXED = {
    "interactions": _INTERACTION,
    "canned": _INTERACTION,
    "countTokens": b'{"totalTokens": 15}',
    "token": b'{"access_token": "canned", "expires_in": 3600, "token_type": "Bearer"}',
}
"""By the last word of the path."""


@dataclass(frozen=True)
class Shape:
    events: int = 5
    """Pieces of text. A plain reply has them joined."""
    gap: float = 0
    """Seconds between events. With none, they all go in one write."""
    delay: float = 0
    """Seconds before a plain reply."""
    call: bool = False
    """A plain reply is a signed tool call instead of text."""
    signature_kb: int = 0
    """What to add to Gemini's signature on that call."""
    endless: bool = False
    """The reply is one event that never ends."""

    @property
    def pieces(self) -> list[str]:
        return ["and a few more words "] * (self.events - 1) + [LAST_WORD]


@cache
def plain(provider: str, shape: Shape) -> bytes:
    text = "".join(shape.pieces)
    if provider == "gemini":
        signature = SIGNATURE + "c2ln" * 256 * shape.signature_kb
        call = {"functionCall": {"name": TOOL, "args": ARGUMENTS, "id": "c1"}, "thoughtSignature": signature}
        return orjson.dumps(_gemini(call if shape.call else {"text": text}, last=True))
    if provider == "claude":
        thinking = {"type": "thinking", "thinking": "I should read it.", "signature": SIGNATURE}
        blocks = [thinking, {"type": "tool_use", "id": "toolu_1", "name": TOOL, "input": ARGUMENTS}]
        if shape.call:
            return orjson.dumps(_claude(blocks, "tool_use"))
        return orjson.dumps(_claude([{"type": "text", "text": text}], "end_turn"))
    function = {"name": TOOL, "arguments": orjson.dumps(ARGUMENTS).decode()}
    said = {"tool_calls": [{"id": "c1", "type": "function", "function": function}]} if shape.call else {"content": text}
    choice = {"message": {"role": "assistant", **said}, "finish_reason": "tool_calls" if shape.call else "stop"}
    return orjson.dumps(_open("chat.completion", choice))


@cache
def events(provider: str, shape: Shape) -> list[bytes]:
    """One item for each piece of text. What opens and closes the stream goes with the first and the last."""
    opening, closing = b"", b""
    if provider == "gemini":
        texts = [_event(_gemini({"text": piece}, last=piece == LAST_WORD), b"\r\n") for piece in shape.pieces]
    elif provider == "claude":
        deltas = [{"type": "text_delta", "text": piece} for piece in shape.pieces]
        texts = [_named("content_block_delta", index=0, delta=delta) for delta in deltas]
        opening = _named("message_start", message=_claude([], None))
        opening += _named("content_block_start", index=0, content_block={"type": "text", "text": ""})
        closing = _named("content_block_stop", index=0)
        closing += _named("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 20})
        closing += _named("message_stop")
    else:
        kind = "chat.completion.chunk"
        texts = [_event(_open(kind, {"delta": {"content": piece}, "finish_reason": None})) for piece in shape.pieces]
        closing = _event(_open(kind, {"delta": {}, "finish_reason": "stop"})) + b"data: [DONE]\n\n"
    texts[0] = opening + texts[0]
    texts[-1] += closing
    return texts


@cache
def embeddings(verb: str, count: int) -> bytes:
    numbers = random.Random(0)
    values = [round(numbers.gauss(0, DIMENSIONS**-0.5), 9) for _ in range(DIMENSIONS)]
    if verb == "embedContent":
        usage = {"promptTokenCount": 50, "totalTokenCount": 50}
        return orjson.dumps({"embedding": {"values": values}, "usageMetadata": usage})
    prediction = {"embeddings": {"values": values, "statistics": {"token_count": 50, "truncated": False}}}
    return orjson.dumps({"predictions": [prediction] * count, "metadata": {"billableCharacterCount": 200 * count}})


def _gemini(part: Json, *, last: bool) -> Json:
    candidate = {"content": {"role": "model", "parts": [part]}} | ({"finishReason": "STOP"} if last else {})
    counts = {"promptTokenCount": 15, "candidatesTokenCount": 20, "totalTokenCount": 35} if last else {}
    return {
        "candidates": [candidate],
        "usageMetadata": {"trafficType": "ON_DEMAND", **counts},
        "modelVersion": "gemini-3.8-flash",
        "createTime": "2026-01-01T00:00:00.000000Z",
        "responseId": "canned",
    }


def _claude(content: list[Any], reason: str | None) -> Json:
    message = {"id": "msg_canned", "type": "message", "role": "assistant", "model": "claude-opus-5-5"}
    return message | {"content": content, "stop_reason": reason, "usage": {"input_tokens": 15, "output_tokens": 20}}


def _open(kind: str, choice: Json) -> Json:
    reply = {"id": "canned", "object": kind, "created": 1, "model": "openai/gpt-oss-120b-maas"}
    usage = {"prompt_tokens": 15, "completion_tokens": 20, "total_tokens": 35} if choice["finish_reason"] else None
    return reply | {"choices": [{"index": 0, **choice}], "usage": usage}


def _event(payload: Json, line_end: bytes = b"\n") -> bytes:
    return b"data: " + orjson.dumps(payload) + line_end * 2


def _named(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\n".encode() + _event({"type": kind, **fields})
