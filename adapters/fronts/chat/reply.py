"""Events, as a chat completion or its chunks."""

from collections import Counter
from dataclasses import dataclass, field, replace
from operator import itemgetter

from adapters.core import DONE, Json, dumps, frame
from adapters.core import events as ev
from adapters.fronts.chat.audio import join_audio
from adapters.fronts.chat.calls import CallStyle
from adapters.fronts.chat.shapes import ChatRequest
from adapters.fronts.shared.totals import write_totals
from adapters.fronts.writer import Writer

LONG_CHUNK = 60_000
"""In bytes. aiohttp, with which Open WebUI reads a stream, fails on lines of 128 KB in some versions."""


@dataclass(slots=True)
class Draft:
    """What a choice has said so far. A stream keeps only what goes in its last chunk."""

    text: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[tuple[Json, list[str]]] = field(default_factory=list)
    images: list[ev.MediaOutput] = field(default_factory=list)
    speech: list[ev.MediaOutput] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)
    closing: Json = field(default_factory=dict)
    """The SDK's accumulator would join or reject these if they came twice."""

    def add(self, event: ev.ChoiceEvent) -> None:
        if type(event) is ev.TextDelta:
            self.text.append(event.text)
        elif type(event) is ev.ThoughtDelta:
            self.thoughts.append(event.text)
        elif type(event) is ev.CallStart:
            self.calls.append((_call(event), []))
        elif type(event) is ev.CallDelta:
            self.calls[event.index][1].append(event.arguments)
        elif type(event) is ev.MediaOutput:
            (self.speech if event.mime_type.startswith("audio/") else self.images).append(event)
        elif type(event) is ev.Logprobs:
            self.logprobs += event.tokens
        elif type(event) is ev.Citation:
            source = {"url": event.url, "title": event.title, "start_index": event.start, "end_index": event.end}
            self.closing.setdefault("annotations", []).append({"type": "url_citation", "url_citation": source})
        elif type(event) is ev.Signed:
            self.closing |= _signatures(event)

    def whole_calls(self) -> list[Json]:
        for call, pieces in self.calls:
            call["function"]["arguments"] = "".join(pieces)
        return [call for call, _ in self.calls]


class ChatWriter(Writer):
    def __init__(self, request: ChatRequest, style: CallStyle | None, reply_id: str, created: int) -> None:
        self._style = style
        self._wants_wav = type(audio := request.get("audio")) is not dict or audio.get("format") != "pcm16"
        self._head = {"id": f"chatcmpl-{reply_id}", "created": created, "model": request["model"]}
        self._drafts: dict[int, Draft] = {}
        if request.get("stream"):
            self._head["object"] = "chat.completion.chunk"
            self._wants_usage = bool(request.get("stream_options", {}).get("include_usage"))
            # All that chunks have in common is written once.
            common = dumps({**self._head, "usage": None} if self._wants_usage else self._head)
            self._opening = b'data: %b,"choices":[' % common[:-1]
            self._images: Counter[int] = Counter()

    def plain(self, events: list[ev.Event]) -> Json:
        choices: list[Json] = []
        reply: Json = {**self._head, "object": "chat.completion"}
        for event in events:
            if isinstance(event, ev.Totals):
                reply |= {"choices": sorted(choices, key=itemgetter("index")), **write_totals(event)}
                continue
            if (draft := self._drafts.get(event.choice)) is None:
                draft = self._drafts[event.choice] = Draft()
            if type(event) is ev.Finish:
                logprobs = {"content": draft.logprobs, "refusal": None} if draft.logprobs else None
                choices.append({**self._ending(event, "message", self._message(draft)), "logprobs": logprobs})
            else:
                draft.add(event)
        return reply

    def stream(self, events: list[ev.Event]) -> bytes:
        frames = []
        for event in events:
            if isinstance(event, ev.Totals):
                if self._wants_usage:
                    frames.append(frame({**self._head, "choices": [], **write_totals(event)}))
                frames.append(DONE)
                continue
            while event.choice >= len(self._drafts):  # The SDK's accumulator needs choices to begin in order.
                frames.append(self._chunk({"index": len(self._drafts), "delta": {"role": "assistant"}}))
                self._drafts[len(self._drafts)] = Draft()
            if self._style and isinstance(event, ev.CallStart | ev.CallDelta):
                self._drafts[event.choice].add(event)
                continue
            if self._style and type(event) is ev.Finish and (calls := self._drafts[event.choice].whole_calls()):
                delta = self._style.fields([{"index": index, **call} for index, call in enumerate(calls)])
                frames.append(self._chunk({"index": event.choice, "delta": delta}))
            if choice := self._streamed(event):
                chunk = self._chunk(choice)
                frames += [chunk] if len(chunk) <= LONG_CHUNK else self._in_pieces(event) or [chunk]
        return b"".join(frames)

    def _chunk(self, choice: Json) -> bytes:
        choice.setdefault("finish_reason", None)
        return b"%b%b]}\n\n" % (self._opening, dumps(choice))

    def _in_pieces(self, event: ev.ChoiceEvent) -> list[bytes]:
        """Empty for what cannot be cut, such as an image."""
        if not isinstance(event, ev.TextDelta | ev.ThoughtDelta | ev.CallDelta):
            return []
        name, size = "arguments" if type(event) is ev.CallDelta else "text", LONG_CHUNK // 6
        text = getattr(event, name)
        pieces = [replace(event, **{name: text[at : at + size]}) for at in range(0, len(text), size)]
        return [self._chunk(choice) for choice in map(self._streamed, pieces) if choice]

    def _streamed(self, event: ev.ChoiceEvent) -> Json | None:
        delta: Json
        if type(event) is ev.TextDelta:
            delta = {"content": event.text}
        elif type(event) is ev.ThoughtDelta:
            delta = {"reasoning_content": event.text}
        elif type(event) is ev.CallStart:
            delta = {"tool_calls": [{"index": event.index, **_call(event)}]}
        elif type(event) is ev.CallDelta:
            delta = {"tool_calls": [{"index": event.index, "function": {"arguments": event.arguments}}]}
        elif type(event) is ev.MediaOutput and event.mime_type.startswith("audio/"):
            delta = {"audio": {"data": join_audio([event], as_wav=False)}}
        elif type(event) is ev.MediaOutput:
            delta = {"images": [_image(event, self._images[event.choice])]}
            self._images[event.choice] += 1
        elif type(event) is ev.Logprobs:
            return {"index": event.choice, "delta": {}, "logprobs": {"content": event.tokens, "refusal": None}}
        elif type(event) is ev.Finish:
            return self._ending(event, "delta", self._drafts[event.choice].closing)
        else:
            self._drafts[event.choice].add(event)
            return None
        return {"index": event.choice, "delta": delta}

    def _message(self, draft: Draft) -> Json:
        text = "".join(draft.text)
        message: Json = {"role": "assistant", "content": text or (None if draft.calls else ""), "refusal": None}
        if draft.thoughts:
            message["reasoning_content"] = "".join(draft.thoughts)
        if calls := draft.whole_calls():
            message |= self._style.fields(calls) if self._style else {"tool_calls": calls}
        if draft.images:
            message["images"] = [_image(image, index) for index, image in enumerate(draft.images)]
        if draft.speech:
            data = join_audio(draft.speech, as_wav=self._wants_wav)
            message["audio"] = {
                "id": self._head["id"],
                "data": data,
                "expires_at": self._head["created"],
                "transcript": text,
            }
        return message | draft.closing

    def _ending(self, event: ev.Finish, key: str, message: Json) -> Json:
        """The extras are on the message as well, because the SDK's stream accumulator drops those of a choice."""
        signed, extras = message.get("extra_content", {}), event.extras
        message["extra_content"] = signed | {name: own | signed.get(name, {}) for name, own in extras.items()}
        reason = self._style.reason(event.reason) if self._style else event.reason
        return {"index": event.choice, key: message, "finish_reason": reason, "extra_content": extras}


def _call(event: ev.CallStart) -> Json:
    function = {"name": event.name, "arguments": ""}
    return {"id": event.id, "type": "function", "function": function, **_signed(event.signature)}


def _signatures(event: ev.Signed) -> Json:
    if event.turn.family == "claude":
        return {"extra_content": {"anthropic": {"signed_turn": event.turn.token()}}}
    on_text = [slot["signature"] for slot in event.turn.slots if "length" in slot and "signature" in slot]
    return _signed(on_text[-1] if on_text else None)


def _image(event: ev.MediaOutput, index: int) -> Json:
    url = f"data:{event.mime_type};base64,{event.data}"
    return {"index": index, "type": "image_url", "image_url": {"url": url}, **_signed(event.signature)}


def _signed(signature: str | None) -> Json:
    return {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
