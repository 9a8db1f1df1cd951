"""Gemini's own option can ask for media that the model's profile does not foresee."""

from adapters.core import Conversation, unsupported


def refuse_modalities(conversation: Conversation, refused: tuple[str, ...], holder: str) -> None:
    asked = conversation.google.get("response_modalities")
    for kind in asked if isinstance(asked, list) else [asked]:
        if isinstance(kind, str) and kind.lower() in refused:
            message = f"{holder} cannot hold {kind.lower()}. Use /v1/chat/completions."
            raise unsupported(message, "google.response_modalities")
