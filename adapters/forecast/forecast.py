"""The ceiling and the estimate of one call's usage."""

import math
from dataclasses import replace

from adapters.catalog import Profile
from adapters.core import Json, Usage, objects, text_of
from adapters.core.usage import CHARACTERS_PER_TOKEN, TOKENS_PER_IMAGE, Tally
from adapters.forecast.inputs import Inputs
from adapters.interactions.protocol import LONGEST_SECONDS, video_tokens
from adapters.providers.gemini.passthrough import COUNTED_FIELDS
from adapters.rerank.ranking_api import usage_of

# For a ceiling. A digit, or a byte of a rare character, is a token of its own.
MOST_PER_IMAGE = 5000
MOST_PER_AUDIO_SECOND = 32
"""Google states 25 for some models, and 32 for others."""
TOOL_PREAMBLE = 2000
"""Claude adds instructions of its own to a request with tools."""
MOST_SEARCHES = 20
AGENT_SEARCHES = 200
VIDEO_THINKING = 2000
UNKNOWN_WINDOW = 2**20
UNKNOWN_OUTPUT = 2**17
UNKNOWN_MEDIA_OUTPUT = 2**15

# For an estimate. Each leans high, so that leaving early is no bargain.
BYTES_PER_TOKEN = 3
UNSIZED_TOKENS = 20_000
TOKENS_PER_SECOND = {"gemini": 300, "claude": 100, "open": 300}
AUDIO_TOKENS_PER_SECOND = 25
TRANSCRIPT_TOKENS_PER_SECOND = 5
"""Of audio. Google reckons with 175 a minute."""
_MEDIA_BYTES_PER_TOKEN = {"audio/wav": 1000, "audio": 125, "video": 200, "text": BYTES_PER_TOKEN}
_DOCUMENT_BYTES_PER_TOKEN = 30

_LIMITS = ("maxOutputTokens", "max_output_tokens", "max_tokens", "max_completion_tokens")
_CHOICES = ("candidateCount", "candidate_count", "n")
_MOST_CHOICES = 128


class Forecast:
    """It reads a body in any of Vertex's schemas, and only when it is asked. `size` is that of the written body.

    `audio_seconds` is for a body whose only media is a recording to transcribe, which the gateway has measured.
    """

    def __init__(self, body: Json, size: int, profile: Profile, audio_seconds: float | None = None) -> None:
        self._body, self._size, self._profile, self._audio_seconds = body, size, profile, audio_seconds
        self._read: Inputs | None = None

    def ceiling(self) -> Usage:
        """The most that the call can use."""
        if self._ranks:
            return usage_of(self._body)
        body, inputs, window = self._body, self._inputs, self._window
        searches = (AGENT_SEARCHES if "agent" in body else MOST_SEARCHES) if inputs.has_server_tools else 0
        tokens = self._size - inputs.media_size + inputs.images * MOST_PER_IMAGE + ("tools" in body) * TOOL_PREAMBLE
        tokens += math.ceil(self._audio_seconds or 0) * MOST_PER_AUDIO_SECOND
        # A few kilobytes of other media can be a thousand pages, or an hour of sound.
        is_unmeasured = inputs.other_media and not self._audio_seconds
        is_open = searches or inputs.has_links or inputs.is_stored or is_unmeasured or "continuationToken" in body
        tier = "priority" if "service_tier" in body or "serviceTier" in body else None
        usage = Usage(window if is_open else min(tokens, window), self._most_output, web_searches=searches)
        usage.tier = self._speed or tier
        if self._may_compact:  # The history is read once to write a summary, which is then read in its turn.
            summary = self._profile.max_output or UNKNOWN_OUTPUT
            usage += Usage(usage.input + summary, summary)
        return usage

    def known(self) -> Usage | None:
        """The usage of a call for which it is known beforehand: one that ranks, or makes a video."""
        if self._ranks:
            return usage_of(self._body)
        tokens = video_tokens(self._body) if self._profile.kind == "video" else 0
        return Usage(output=tokens, output_video=tokens) if tokens else None

    def input_tokens(self) -> int:
        """An estimate of the call's size, whether or not it is billed by the token."""
        return self._size // BYTES_PER_TOKEN if self._ranks else self.estimate(None, Tally()).input

    def question(self) -> Json | None:
        """The body for Gemini's `countTokens`, if the request has media whose size says little of its length."""
        can_count = self._body.get("contents") and self._profile.purpose != "transcription"
        if can_count and (self._inputs.has_links or self._inputs.other_media):
            return {name: self._body[name] for name in COUNTED_FIELDS if name in self._body}
        return None

    def estimate(self, reported: Usage | None, seen: Tally, seconds: float = 0, counted: int = 0) -> Usage:
        """What Vertex has reported, and the rest from what was sent and seen.

        `seconds` is for how long the model may have been writing unseen. `counted` is the answer to `question`.
        """
        if self._ranks:
            return replace(usage_of(self._body), estimated=True)
        usage = replace(reported, estimated=True) if reported else Usage(estimated=True)
        usage.tier = usage.tier or self._speed
        if not usage.input:
            self._estimate_input(usage, counted)
            usage.input = min(usage.input, self._window)
        draws = seconds > 0 and "image" in self._profile.outputs
        usage.output_image = max(usage.output_image, max(seen.images, draws) * TOKENS_PER_IMAGE)
        usage.output_audio = max(usage.output_audio, seen.audio_tokens)
        if self._profile.kind == "video":
            usage.output_video, seconds = video_tokens(self._body), 0
        unseen = min(round(seconds * TOKENS_PER_SECOND[self._profile.family]), self._most_output) if seconds else 0
        if self._audio_seconds:
            unseen = min(unseen, math.ceil(self._audio_seconds * TRANSCRIPT_TOKENS_PER_SECOND))
        media = usage.output_image + usage.output_audio + usage.output_video
        usage.output = max(usage.output, unseen, media + math.ceil(seen.characters / CHARACTERS_PER_TOKEN))
        return usage

    def _estimate_input(self, usage: Usage, counted: int) -> None:
        inputs = self._inputs
        if counted:
            usage.input = counted + inputs.is_stored * UNSIZED_TOKENS
            return
        if self._audio_seconds:
            usage.input = usage.input_audio = math.ceil(self._audio_seconds * AUDIO_TOKENS_PER_SECOND)
            return
        usage.input = (self._size - inputs.media_size) // BYTES_PER_TOKEN + inputs.images * TOKENS_PER_IMAGE
        usage.input += (inputs.has_links or inputs.is_stored) * UNSIZED_TOKENS
        for mime_type, characters in inputs.other_media:
            kind = mime_type.partition("/")[0]
            rate = _MEDIA_BYTES_PER_TOKEN.get(mime_type) or _MEDIA_BYTES_PER_TOKEN.get(kind, _DOCUMENT_BYTES_PER_TOKEN)
            tokens = math.ceil(characters * 3 / 4 / rate)
            usage.input += tokens
            usage.input_audio += tokens if kind == "audio" else 0

    @property
    def _inputs(self) -> Inputs:
        if self._read is None:
            self._read = Inputs(self._body)
        return self._read

    @property
    def _ranks(self) -> bool:
        return self._profile.kind == "rerank"

    @property
    def _speed(self) -> str | None:
        """Claude serves a fast request at that speed, or not at all."""
        return "fast" if self._profile.family == "claude" and self._body.get("speed") == "fast" else None

    @property
    def _may_compact(self) -> bool:
        edits = [edit for each in objects(self._body.get("context_management")) for edit in objects(each.get("edits"))]
        return any(text_of(edit.get("type")).startswith("compact") for edit in edits)

    @property
    def _window(self) -> int:
        profile = self._profile
        if profile.kind == "embedding":  # The window is that of each input.
            return max(len(objects(self._body.get("instances"))), 1) * (profile.context_window or UNKNOWN_WINDOW)
        can_widen = profile.betas and any(beta.startswith("context-1m") for beta in profile.betas)
        return max(profile.context_window or UNKNOWN_WINDOW, 1_000_000 if can_widen else 0)

    @property
    def _most_output(self) -> int:
        body, profile = self._body, self._profile
        if profile.kind == "embedding":
            return 0
        if profile.kind == "video":
            return video_tokens(body, LONGEST_SECONDS) + VIDEO_THINKING
        most = profile.max_output or (UNKNOWN_OUTPUT if profile.outputs == ("text",) else UNKNOWN_MEDIA_OUTPUT)
        # A limit counts only where the schema has it. Gemini's has `contents`, and Claude's and OpenAI's `messages`.
        config = body if "messages" in body else body.get("generationConfig") or body.get("generation_config")
        if type(config) is not dict:
            return most
        limit = max(_largest(config, _LIMITS, most, most), TOKENS_PER_IMAGE if "image" in profile.outputs else 0)
        return limit * _largest(config, _CHOICES, 1, _MOST_CHOICES)


def _largest(config: Json, names: tuple[str, ...], default: int, most: int) -> int:
    """A value that is not a plain count, such as "8", is taken to be the most that it could mean."""
    largest = 0
    for value in map(config.get, names):
        if value is not None:
            largest = max(largest, min(value, most) if type(value) is int and value > 0 else most)
    return largest or default
