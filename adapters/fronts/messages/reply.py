"""Events, as a message or its stream.

A turn's signatures are known only at its end, while clients expect thinking first and read the answer from the last
block. So when thinking is shown, a stream holds its tool calls until the token can go ahead of them.
"""

from dataclasses import dataclass, field

import orjson

from adapters.core import BAD_OUTPUT, ApiError, Json, SignedTurn, Usage, bad_reply, frame, read_object
from adapters.core.events import CallDelta, CallStart, Citation, Event, Finish, Signed, TextDelta, ThoughtDelta, Totals
from adapters.core.signed import Family
from adapters.core.stops import StopFinder
from adapters.fronts.messages.shapes import MessagesRequest
from adapters.fronts.writer import Writer

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_DELTAS = {
    "text": b'"text_delta","text"',
    "thinking": b'"thinking_delta","thinking"',
    "tool_use": b'"input_json_delta","partial_json"',
}


@dataclass(slots=True)
class Block:
    kind: str
    start: Json
    """As in `content_block_start`."""
    pieces: list[str] = field(default_factory=list)
    citations: list[Json] = field(default_factory=list)


class MessagesWriter(Writer):
    def __init__(self, request: MessagesRequest, reply_id: str) -> None:
        thinking = request.get("thinking")
        self._thinks = thinking is not None and thinking["type"] != "disabled"
        self._shows_thoughts = thinking is not None and thinking.get("display") != "omitted"
        self._head = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "model": request["model"]}
        self._streams = request.get("stream", False)
        self._blocks: list[Block] = []
        self._open: Block | None = None
        self._delta_opening = b""
        self._held: list[Event] = []
        self._frames: list[bytes] = []
        self._finish = Finish("stop")
        self._stops = StopFinder(request.get("stop_sequences", ()))
        if self._streams:
            message: Json = {
                **self._head,
                "content": [],
                "stop_reason": None,
                "stop_sequence": None,
                "usage": _usage(Usage()),
            }
            self._send("message_start", message=message)

    def begin(self, family: Family) -> None:
        self._turn = SignedTurn(family, [])  # With no slots, its token only keeps the block from being sent to Claude.

    @property
    def has_stopped(self) -> bool:
        return self._stops.found is not None

    def plain(self, events: list[Event]) -> Json:
        events = self._stops.filter(events)
        for event in events:
            if type(event) is Signed and self._thinks:
                self._turn = event.turn
                self._begin_thinking()
        usage = Usage()
        for event in events:
            if type(event) is Totals:
                usage = event.usage
            else:
                self._write(event)
        content = [self._whole(block) for block in self._blocks]
        return {**self._head, "content": content, **self._stop(), "usage": _usage(usage), **self._extras()}

    def stream(self, events: list[Event]) -> bytes:
        for event in self._stops.filter(events):
            if type(event) is Signed:
                self._turn = event.turn
                if self._held:
                    self._begin_thinking()
            elif type(event) is Totals:
                self._end(event.usage)
            elif self._held or (type(event) is CallStart and self._thinks and self._turn.family == "gemini"):
                self._held.append(event)
            else:
                self._write(event)
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def _end(self, usage: Usage) -> None:
        for event in self._held:
            self._write(event)
        self._shut()
        for block in self._blocks:
            if block.kind == "tool_use":
                self._input(block)
        self._send("message_delta", delta=self._stop(), usage=_usage(usage), **self._extras())
        self._send("message_stop")

    def _write(self, event: Event) -> None:
        if type(event) is TextDelta:
            if self._open is None or self._open.kind != "text":
                self._begin("text", text="")
            self._extend(event.text)
        elif type(event) is ThoughtDelta and self._thinks:
            self._begin_thinking()
            if self._shows_thoughts:
                self._extend(event.text)
        elif type(event) is CallStart:
            self._begin("tool_use", id=event.id, name=event.name, input={})
        elif type(event) is CallDelta:
            self._extend(event.arguments)
        elif type(event) is Citation:
            self._cite(event)
        elif type(event) is Finish:
            self._finish = event

    def _begin_thinking(self) -> None:
        if self._open is None or self._open.kind != "thinking":
            self._begin("thinking", thinking="", signature="")

    def _begin(self, kind: str, **fields: object) -> None:
        self._shut()
        index, self._open = len(self._blocks), Block(kind, {"type": kind, **fields})
        self._blocks.append(self._open)
        self._send("content_block_start", index=index, content_block=self._open.start)
        # All that a block's deltas have in common is written once.
        opening = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":%b:'
        self._delta_opening = opening % (index, _DELTAS[kind])

    def _extend(self, piece: str) -> None:
        self._blocks[-1].pieces.append(piece)
        if self._streams:
            self._frames.append(b"%b%b}}\n\n" % (self._delta_opening, orjson.dumps(piece)))

    def _shut(self) -> None:
        block, self._open = self._open, None
        if block is None:
            return
        if block.kind == "thinking" and self._streams:
            self._send_delta({"type": "signature_delta", "signature": self._turn.token()})
        self._send("content_block_stop", index=len(self._blocks) - 1)

    def _cite(self, source: Citation) -> None:
        """After a call there is no text block to take it, and it is found only in `extra_content`."""
        if self._open is None or self._open.kind != "text":
            return
        texts = [block for block in self._blocks if block.kind == "text"]
        for block in texts:
            block.pieces = ["".join(block.pieces)]
        citation = {
            "type": "web_search_result_location",
            "url": source.url,
            "title": source.title,
            "cited_text": "".join([block.pieces[0] for block in texts])[source.start : source.end],
            "encrypted_index": "",
        }
        self._open.citations.append(citation)
        self._send_delta({"type": "citations_delta", "citation": citation})

    def _send_delta(self, delta: Json) -> None:
        self._send("content_block_delta", index=len(self._blocks) - 1, delta=delta)

    def _send(self, kind: str, **fields: object) -> None:
        if self._streams:
            self._frames.append(frame({"type": kind, **fields}, kind))

    def _whole(self, block: Block) -> Json:
        if block.kind == "tool_use":
            return {**block.start, "input": self._input(block)}
        whole = {**block.start, block.kind: "".join(block.pieces)}
        if block.kind == "thinking":
            return {**whole, "signature": self._turn.token()}
        return {**whole, "citations": block.citations} if block.citations else whole

    def _input(self, call: Block) -> Json:
        try:
            return read_object("".join(call.pieces) or "{}")
        except ApiError:
            if self._finish.reason == "length":
                return {}
            raise bad_reply(f"The model's input for {call.start['name']} is not a JSON object.", BAD_OUTPUT) from None

    def _stop(self) -> Json:
        reason = "stop_sequence" if self.has_stopped else _STOP_REASONS[self._finish.reason]
        return {"stop_reason": reason, "stop_sequence": self._stops.found}

    def _extras(self) -> Json:
        return {"extra_content": self._finish.extras}


def _usage(usage: Usage) -> Json:
    counts: Json = {
        "input_tokens": max(usage.input - usage.cache_read - usage.cache_write, 0),
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    if usage.reasoning:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    if usage.web_searches:
        counts["server_tool_use"] = {"web_search_requests": usage.web_searches, "web_fetch_requests": 0}
    return {**counts, "estimated": True} if usage.estimated else counts
