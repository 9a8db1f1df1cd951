"""The ceiling and the estimate of one call's usage."""

import math
from dataclasses import replace
from functools import cached_property

from adapters.catalog import Profile
from adapters.core import Json, Usage, objects
from adapters.core.usage import CHARACTERS_PER_TOKEN, TOKENS_PER_IMAGE, Tally
from adapters.forecast import inputs
from adapters.interactions.protocol import LONGEST_SECONDS, video_tokens

# For a ceiling. A digit, or a byte of a rare character, is a token of its own.
MOST_PER_IMAGE = 5000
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
_MEDIA_BYTES_PER_TOKEN = {"audio/wav": 1000, "audio": 125, "video": 200, "text": BYTES_PER_TOKEN}
_DOCUMENT_BYTES_PER_TOKEN = 10

_CONFIGS = ("generationConfig", "generation_config")
_LIMITS = ("maxOutputTokens", "max_output_tokens", "max_tokens", "max_completion_tokens")
_CHOICES = ("candidateCount", "candidate_count", "n")
_MOST_CHOICES = 128


class Forecast:
    """It reads a body in any of Vertex's schemas, and only when it is asked. `size` is that of the written body."""

    def __init__(self, body: Json, size: int, profile: Profile) -> None:
        self._body, self._size, self._profile = body, size, profile

    def ceiling(self) -> Usage:
        """The most that the call can use."""
        body, searches = self._body, 0
        if has_server_tools := inputs.has_server_tools(body):
            searches = AGENT_SEARCHES if "agent" in body else MOST_SEARCHES
        tokens = self._text_size + len(self._attachments) * MOST_PER_IMAGE + ("tools" in body) * TOOL_PREAMBLE
        # A few kilobytes can be a thousand pages, or an hour of sound.
        is_open = has_server_tools or self._is_unsized or "continuationToken" in body or not self._has_only_images
        tier = "priority" if "service_tier" in body or "serviceTier" in body else None
        window = self._window
        return Usage(window if is_open else min(tokens, window), self._most_output, web_searches=searches, tier=tier)

    def video(self) -> Usage | None:
        """The usage of a call that makes a video, which is known beforehand."""
        tokens = video_tokens(self._body) if self._profile.kind == "video" else 0
        return Usage(output=tokens, output_video=tokens) if tokens else None

    def estimate(self, reported: Usage | None, seen: Tally, seconds: float = 0, *, at_most: bool = False) -> Usage:
        """What Vertex has reported, and the rest from what was sent and seen.

        `seconds` is for how long the model may have been writing unseen. With `at_most`, input of unknown size counts
        as all that it could be.
        """
        usage = replace(reported, estimated=True) if reported else Usage(estimated=True)
        if not usage.input:
            self._estimate_input(usage)
            usage.input = self._window if at_most and self._is_unsized else min(usage.input, self._window)
        draws = seconds > 0 and "image" in self._profile.outputs
        usage.output_image = max(usage.output_image, max(seen.images, draws) * TOKENS_PER_IMAGE)
        usage.output_audio = max(usage.output_audio, seen.audio_tokens)
        if self._profile.kind == "video":
            usage.output_video, seconds = video_tokens(self._body), 0
        unseen = min(round(seconds * TOKENS_PER_SECOND[self._profile.family]), self._most_output) if seconds else 0
        media = usage.output_image + usage.output_audio + usage.output_video
        usage.output = max(usage.output, unseen, media + math.ceil(seen.characters / CHARACTERS_PER_TOKEN))
        return usage

    def _estimate_input(self, usage: Usage) -> None:
        usage.input = self._text_size // BYTES_PER_TOKEN + self._is_unsized * UNSIZED_TOKENS
        for each in self._attachments:
            kind = each.mime_type.partition("/")[0]
            if kind == "image":
                usage.input += TOKENS_PER_IMAGE
            elif each.characters:
                rates = _MEDIA_BYTES_PER_TOKEN
                rate = rates.get(each.mime_type) or rates.get(kind, _DOCUMENT_BYTES_PER_TOKEN)
                tokens = math.ceil(each.characters * 3 / 4 / rate)
                usage.input += tokens
                usage.input_audio += tokens if kind == "audio" else 0

    @cached_property
    def _attachments(self) -> list[inputs.Attachment]:
        return [*inputs.attachments_in(self._body)]

    @property
    def _text_size(self) -> int:
        return self._size - sum([each.characters or 0 for each in self._attachments])

    @property
    def _has_only_images(self) -> bool:
        return all(each.mime_type.startswith("image") for each in self._attachments)

    @cached_property
    def _is_unsized(self) -> bool:
        """Whether there is input of which nothing tells the size."""
        links = [each for each in self._attachments if each.characters is None]
        return inputs.refers_to_stored_input(self._body) or any(not at.mime_type.startswith("image") for at in links)

    @property
    def _window(self) -> int:
        profile = self._profile
        if profile.kind == "embedding":  # The window is that of each input.
            return max(len(objects(self._body.get("instances"))), 1) * (profile.context_window or UNKNOWN_WINDOW)
        return profile.context_window or UNKNOWN_WINDOW

    @property
    def _most_output(self) -> int:
        body, profile = self._body, self._profile
        if profile.kind == "embedding":
            return 0
        if profile.kind == "video":
            return video_tokens(body, LONGEST_SECONDS) + VIDEO_THINKING
        most = profile.max_output or (UNKNOWN_OUTPUT if profile.outputs == ("text",) else UNKNOWN_MEDIA_OUTPUT)
        # A limit counts only where the schema has it. Gemini's has `contents`, and Claude's and OpenAI's `messages`.
        holders = [body] if "messages" in body else [each for name in _CONFIGS for each in objects(body.get(name))]
        return _largest(holders, _LIMITS, most, most) * _largest(holders, _CHOICES, 1, _MOST_CHOICES)


def _largest(holders: list[Json], names: tuple[str, ...], default: int, most: int) -> int:
    """A value that is not a plain count, such as "8", is taken to be the most that it could mean."""
    given = [holder[name] for holder in holders for name in names if holder.get(name) is not None]
    return max([min(value, most) if type(value) is int and value > 0 else most for value in given], default=default)
