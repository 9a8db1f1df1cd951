"""The "model": decides what to reply, the same way in every dialect."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

from gateway.emulator.schemas import sample
from gateway.emulator.script import Rule
from gateway.emulator.wire import Json, as_text, tokens

FINAL_TOOL = "final_answer"
THOUGHT = "Planning a reply."
SOURCE = {"url": "https://example.com/emulated", "title": "example.com"}
FILLER = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")
DIRECTIVE = re.compile(r"\[(turns|parallel|words|thinking|continue|pause|seconds|video_mb|fail)=([\w.]{1,12})\]")
MUST_CALL = re.compile(r"You must call (?:the tool `([^`]+)`|one of the tools)")
LIMITS = {"parallel": 128, "words": 2_000_000, "video_mb": 200}


@dataclass(slots=True)
class Prompt:
    """A request, reduced to what the reply depends on. A dialect feeds it the history in order."""

    system: str = ""
    tools: dict[str, Any] = field(default_factory=dict)  # Those that may be called, with their schemas.
    forced: bool = False
    parallel: bool = True
    schema: Json | None = None
    thinks: bool = False
    max_tokens: int = 1 << 30
    stops: list[str] = field(default_factory=list)
    said: str = ""
    aside: str = ""
    order: re.Match[str] | None = None  # To call a tool, at the end of the last user turn.
    results: list[str] = field(default_factory=list)
    rounds: int = 0
    directives: dict[str, str] = field(default_factory=dict)

    def user(self, text: str) -> None:
        if order := MUST_CALL.search(text):
            self.order, text = order, text[: order.start()].rstrip()
        if self.results:  # Text straight after tool results belongs to the same loop.
            self.aside = text or self.aside
        elif text:
            if self.rounds:
                self.rounds, self.directives = 0, {}
            self.said = text
        self.directives.update(DIRECTIVE.findall(text))

    def assistant(self, *, called: bool) -> None:
        self.results, self.aside, self.order = [], "", None
        self.rounds = self.rounds + 1 if called else self.rounds
        if not called:
            self.rounds, self.directives = 0, {}

    def number(self, name: str, default: float) -> float:
        with suppress(KeyError, ValueError):
            return min(LIMITS.get(name, 1e6), float(self.directives[name]))
        return default


@dataclass(slots=True)
class Reply:
    text: str = ""
    thought: str = ""
    calls: list[tuple[str, Json]] = field(default_factory=list)
    cut_short: bool = False
    stopped_at: str | None = None
    thinking: int = 0  # The tokens of which `thought` is only a summary.

    @property
    def thought_tokens(self) -> int:
        return max(self.thinking, tokens(self.thought))

    @property
    def output_tokens(self) -> int:
        return tokens(self.text) + sum(tokens(name) + tokens(arguments) for name, arguments in self.calls)


def write(prompt: Prompt, rule: Rule) -> Reply:
    if rule.reply:
        reply = Reply(rule.reply.text, rule.reply.thought, [(c.name, c.arguments) for c in rule.reply.calls])
    elif calls := _calls(prompt):
        reply = Reply(calls=calls)
    else:
        reply = Reply(_text(prompt))
    reply.thought = reply.thought or (THOUGHT if prompt.thinks else "")
    reply.thinking = min(int(prompt.number("thinking", 0)), prompt.max_tokens) if prompt.thinks else 0
    if hits := [(reply.text.find(stop), stop) for stop in prompt.stops if stop and stop in reply.text]:
        end, reply.stopped_at = min(hits)
        reply.text, reply.calls = reply.text[:end], []
    room = prompt.max_tokens - reply.thought_tokens
    if reply.output_tokens > room:
        text, thought = reply.text[: max(room, 0) * 4], reply.thought[: prompt.max_tokens * 4]
        return Reply(text, thought, cut_short=True, thinking=reply.thinking)
    return reply


def _calls(prompt: Prompt) -> list[tuple[str, Json]]:
    if not prompt.tools:
        return []
    order = prompt.order or MUST_CALL.search(prompt.system)
    names = [order[1]] if order and order[1] in prompt.tools else list(prompt.tools)
    working = [name for name in names if name != FINAL_TOOL]
    due = prompt.rounds < prompt.number("turns", 1)
    if FINAL_TOOL in names and not (due and working):
        return [(FINAL_TOOL, _arguments(prompt.tools[FINAL_TOOL], 0))]
    if not (due or prompt.forced or order):
        return []
    mentioned = [n for n in working if n in prompt.said and re.search(rf"(?<!\w){re.escape(n)}(?!\w)", prompt.said)]
    name = max(mentioned, key=len, default=working[0])
    count = max(1, int(prompt.number("parallel", 1))) if prompt.parallel else 1
    return [(name, _arguments(prompt.tools[name], prompt.rounds * count + n)) for n in range(count)]


def _arguments(schema: Any, variant: int) -> Json:
    value = sample(schema, variant)
    return value if isinstance(value, dict) else {}


def _text(prompt: Prompt) -> str:
    text = f"[emulated] You said: {_shorten(prompt.said)}"
    if prompt.results:
        text = f"[emulated] The tools returned: {'; '.join(map(_shorten, prompt.results))}"
        text += f" You said: {_shorten(prompt.aside)}" if prompt.aside else ""
    if words := int(prompt.number("words", 0)):
        start = text.split()[:words]
        text = " ".join([*start, *islice(cycle(FILLER), words - len(start))])
    schema = prompt.schema
    if not schema and "Reply with one JSON object" in prompt.system:
        schema = {}
        with suppress(ValueError):
            schema = json.JSONDecoder().raw_decode(prompt.system.rpartition("JSON Schema:")[2].lstrip())[0]
    if schema is None:
        return text
    open_ended = not schema or schema == {"type": "object"}
    return json.dumps({"reply": text} if open_ended else sample(schema), ensure_ascii=False)


def _shorten(text: str) -> str:
    return text if len(text) <= 200 else text[:200] + "…"


def text_of(content: Any) -> str:
    """The text of a string, or of a list of parts in any dialect."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part, dict) and part.get("text"))
    return "" if content is None else as_text(content)
