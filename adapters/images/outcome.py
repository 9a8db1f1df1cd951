"""What came of one call to draw: images, or the reason why there are none."""

from dataclasses import dataclass

from adapters.core import BAD_OUTPUT, ApiError, Json, bad_reply, invalid, text_of
from adapters.core.events import ChoiceEvent, Finish, MediaOutput, TextDelta

BLOCKED = "moderation_blocked"
MAX_WORDS_LENGTH = 2000


@dataclass
class Outcome:
    images: list[MediaOutput]
    text: str
    sources: Json | None
    refusal: ApiError | None = None
    """No other attempt is to follow it."""


def read_outcome(events: list[ChoiceEvent], vertex_reason: object) -> Outcome:
    """Raises if another attempt may do better."""
    images = [event for event in events if type(event) is MediaOutput]
    text = "".join(event.text for event in events if type(event) is TextDelta).strip()
    finish = next(event for event in events if type(event) is Finish)
    extras, reason = finish.extras.get("google", {}), text_of(vertex_reason)[:100]
    detail = extras.get("finishMessage") or extras.get("promptFeedback", {}).get("blockReasonMessage")
    words = " ".join(filter(None, [text, text_of(detail)]))[:MAX_WORDS_LENGTH]
    said = f" It said: {words}" if words else ""
    is_filtered = finish.reason == "content_filter" and reason != "NO_IMAGE"
    if images and not is_filtered:
        return Outcome(images, text, extras.get("groundingMetadata"))
    if finish.reason == "length":
        refusal = invalid(f"The model reached its limit of tokens before it drew.{said}", "max_tokens", "no_image")
    elif is_filtered or text:
        why = f" ({reason})" if is_filtered and reason else ""
        refusal = invalid(f"The model declined to make this image{why}.{said}", "prompt", BLOCKED)
    else:
        raise bad_reply(f"Gemini made no image ({reason}). Say plainly in the prompt what to draw.{said}", BAD_OUTPUT)
    return Outcome([], text, None, refusal)
