"""What speech and transcription read alike: labels, Gemini's own options, and fields that neither knows."""

from typing_extensions import TypedDict

from adapters.core import Conversation, Json, validate
from adapters.core.protection import GEMINI_OPTIONS
from adapters.fronts.shared.options import read_options, read_unknown
from adapters.fronts.shared.shapes import GoogleOptions, SharedOptions


class AudioOptions(TypedDict, total=False):
    model: str
    labels: dict[str, str]
    google: GoogleOptions
    user: str


def new_conversation(body: Json, known: frozenset[str], own_option: str) -> Conversation:
    """One with no messages yet. Of Gemini's options it keeps the protections and `own_option`."""
    conversation = Conversation(body["model"], [])
    read_options(validate(SharedOptions, {name: body.get(name) for name in ("labels", "google")}), conversation)
    read_unknown(body, known, conversation)
    for name in [name for name in conversation.google if name not in (*GEMINI_OPTIONS, own_option)]:
        del conversation.google[name]
        conversation.adjustments[f"google.{name}"] = "this API has no such option"
    return conversation
