"""Random requests of every kind that costs money, what can go wrong with them, and a client that sends them."""

import asyncio
import re
from dataclasses import dataclass, field
from itertools import count

import aiohttp

from tests.spend.support import key
from tests.support.fronts import PATHS, question
from tests.support.servers import CLAUDE, GEMINI
from tests.support.tasks import VIDEO

OPEN = "openai/gpt-oss-120b-maas"
CONTINUING = "gemini-4-carbon"
WITH_CANDIDATES = "gemini-3.5-flash"
FAILING = "gemini-3.1-flash-lite"
EMBEDDERS = {"text-embedding-005": 1, "gemini-embedding-2": 2}  # The calls that two texts take.
ALIASES = {"shaky": {"model": FAILING, "fallbacks": [CLAUDE]}}
PARENT = "/v1/projects/test-project/locations/global"
INTERACTIONS = "/v1beta/interactions"
VIDEO_TOKENS_PER_SECOND = {"360p": 1931, "720p": 5792, "1080p": 8688, "4k": 17_376}
MARKER = re.compile(r"<\w+ \d+>")
BUSY = "The emulator is busy."

# The emulator's rule for each mishap. It applies to the first of a request's calls that could succeed.
HALFWAY = 80  # Events. A reply that no limit shortens has 110 to 180.
HARMLESS = {
    "none": {"stall": 0.1},
    "429": {"status": 429, "message": BUSY},
    "503": {"status": 503},
}
BEFORE_THE_REPLY = {
    "drop": {"drop": True},
    "client leaves early": {"stall": 1.5},
}
DURING_THE_STREAM = {
    "cut": {"stall_after": HALFWAY, "stall": 0.5, "cut_after": HALFWAY},  # Unread events are lost with a cut.
    "error event": {"error_after": HALFWAY},
    "client leaves a stalled stream": {"stall_after": HALFWAY},
    "client leaves a flowing stream": {"event_delay": 0.002},
}
MISHAPS = HARMLESS | BEFORE_THE_REPLY | DURING_THE_STREAM


@dataclass
class Request:
    path: str
    body: dict
    model: str
    """The one that should answer."""
    calls: int = 1
    """The most that this model gets, retries aside."""
    video_tokens: int = 0

    caller: str = ""
    marker: str = ""
    mishap: str = "none"
    delay: float = 0

    status: int | None = None
    reply: str = field(default="", repr=False)
    was_on_killed_replica: bool = False

    @property
    def first_model(self):
        return FAILING if self.body.get("model") in ALIASES else self.model

    @property
    def is_streamed(self):
        return self.body.get("stream") or ":stream" in self.path

    @property
    def is_task(self):
        return self.body.get("background") or (self.video_tokens and self.body["store"])

    @property
    def is_disturbed(self):
        return self.mishap not in HARMLESS or self.was_on_killed_replica

    @property
    def may_abandon_calls(self):
        """Its client left, or its replica died, or one choice can break while the other is running."""
        has_left = self.status is None and not self.is_task
        return has_left or self.was_on_killed_replica or ("n" in self.body and self.mishap in DURING_THE_STREAM)

    @property
    def is_refused(self):
        """By the gateway itself."""
        return self.status == 429 and BUSY not in self.reply

    @property
    def rule(self):
        return {"contains": self.marker, **MISHAPS[self.mishap]}

    def __str__(self):
        return f"{self.marker} {self.path} {self.model} (mishap: {self.mishap}) got {self.status} {self.reply[:300]}"


class Traffic:
    """Makes requests. Each prompt has 1,500 to 2,000 tokens, and each whole reply 450 to 900."""

    def __init__(self, dice):
        self.dice, self.numbers = dice, count()

    def request(self, caller, *, careful):
        dice = self.dice
        kinds = [self.chat, self.choices, self.responses, self.messages, self.stopped, self.continued, self.fallback]
        kinds += [self.gemini, self.claude, self.openapi, self.embeddings, self.interaction, self.video]
        request = self._make(dice.choice(kinds), caller)
        mishaps = ["none", "none", "none", "429"]
        if not (request.is_task or request.video_tokens):  # These are not sent again after a 503.
            mishaps += ["503"]
        if not careful:
            mishaps += [*BEFORE_THE_REPLY, *([*DURING_THE_STREAM] * 2 if request.is_streamed else [])]
        request.mishap, request.delay = dice.choice(mishaps), dice.uniform(0, 0.4)
        return request

    def stalled_stream(self, caller):
        request = self._make(
            lambda say: Request(PATHS["chat"], question("chat", GEMINI, say, stream=True), GEMINI), caller
        )
        request.mishap = "client leaves a stalled stream"
        return request

    def _make(self, kind, caller):
        dice, marker = self.dice, f"<{caller} {next(self.numbers)}>"
        padding = "Tell me more. " * dice.randint(430, 560)
        request = kind(f"{marker} {padding} [words={dice.randint(400, 600)}] [thinking={dice.randint(0, 200)}]")
        request.caller, request.marker = caller, marker
        return request

    def _limit(self, name):
        """One that cuts the reply short, one that does not, or none."""
        return self.dice.choice([{name: 200}, {name: 2000}, {}])

    def _either(self):
        return self.dice.random() < 0.5

    def _front(self, front, model, say, **fields):
        limit = self._limit("max_output_tokens" if front == "responses" else "max_tokens")
        return Request(PATHS[front], question(front, model, say, stream=self._either(), **limit, **fields), model)

    def chat(self, say):
        return self._front("chat", self.dice.choice([GEMINI, CLAUDE, OPEN]), say)

    def choices(self, say):
        request = self._front("chat", self.dice.choice([GEMINI, CLAUDE, WITH_CANDIDATES]), say, n=2)
        request.calls = 2
        return request

    def responses(self, say):
        return self._front("responses", self.dice.choice([GEMINI, CLAUDE, OPEN]), say)

    def messages(self, say):
        return self._front("messages", self.dice.choice([GEMINI, CLAUDE]), say)

    def stopped(self, say):
        """Gemini goes on after the match, so its count comes when the client has its reply."""
        say += " [words=70] [thinking=500]"
        return self._front("messages", self.dice.choice([GEMINI, GEMINI, CLAUDE]), say, stop_sequences=["lazy dog"])

    def continued(self, say):
        breaks = self.dice.randint(1, 3)
        request = self._front(self.dice.choice([*PATHS]), CONTINUING, f"{say} [continue={breaks}]")
        request.calls = breaks + 1
        return request

    def fallback(self, say):
        request = self._front(self.dice.choice([*PATHS]), "shaky", say)
        request.model = CLAUDE
        return request

    def gemini(self, say):
        verb = "streamGenerateContent?alt=sse" if self._either() else "generateContent"
        contents = [{"role": "user", "parts": [{"text": say}]}]
        body = {"contents": contents, "generationConfig": self._limit("maxOutputTokens")}
        return Request(f"{PARENT}/publishers/google/models/{GEMINI}:{verb}", body, GEMINI)

    def claude(self, say):
        body = self._front("messages", CLAUDE, say, anthropic_version="vertex-2023-10-16").body
        verb = "streamRawPredict" if body["stream"] else "rawPredict"
        return Request(f"{PARENT}/publishers/anthropic/models/{CLAUDE}:{verb}", body, CLAUDE)

    def openapi(self, say):
        return Request(f"{PARENT}/endpoints/openapi/chat/completions", self._front("chat", OPEN, say).body, OPEN)

    def embeddings(self, say):
        model = self.dice.choice([*EMBEDDERS])
        body = {"model": model, "input": [say, f"{say}?"], "dimensions": 8}
        return Request("/v1/embeddings", body, model, calls=EMBEDDERS[model])

    def interaction(self, say):
        manner = self.dice.choice([{}, {"stream": True}, {"background": True}, {"background": True}])
        config = self._limit("max_output_tokens")
        body = {"model": GEMINI, "input": f"{say} [seconds=0.2]", "generation_config": config, **manner}
        return Request(INTERACTIONS, body, GEMINI)

    def video(self, say):
        manner = self.dice.choice([{"store": True}, {"store": True, "background": True}, {"store": False}])
        resolution, rate = self.dice.choice([*VIDEO_TOKENS_PER_SECOND.items()])
        shape = {"type": "video", "duration": "3s", "resolution": resolution}
        body = {"model": VIDEO, "input": f"{say} [seconds=0.2]", "response_format": shape, **manner}
        return Request(INTERACTIONS, body, VIDEO, video_tokens=3 * rate)


def post(http, replica, request):
    return http.post(replica.url + request.path, json=request.body, headers=key(request.caller))


async def send(http, replica, request):
    """Notes the answer in the request, unless the client leaves first or the replica dies."""
    try:
        async with (
            asyncio.timeout(0.4 if request.mishap == "client leaves early" else 60),
            post(http, replica, request) as response,
        ):
            if response.ok and request.mishap.startswith("client leaves a"):
                await response.content.readany()
                response.close()
            else:
                request.reply, request.status = await response.text(), response.status
    except TimeoutError:
        assert request.mishap == "client leaves early", f"No answer to {request}"
    except aiohttp.ClientError:
        assert request.was_on_killed_replica, f"A broken answer to {request}"
