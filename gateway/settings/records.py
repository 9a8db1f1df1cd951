"""How long, and in how much room, responses and signed thinking are stored."""

from pydantic import NonNegativeFloat, PositiveFloat

from gateway.settings.section import Section


class ResponsesSettings(Section):
    days: PositiveFloat = 30
    store_mb: PositiveFloat = 1024
    """Past this, whole conversations go, the oldest first, from the caller who holds most."""
    conversation_mb: PositiveFloat = 256
    """The most that one request may read back from the store."""


class ContinuitySettings(Section):
    days: PositiveFloat = 7
    store_mb: PositiveFloat = 1024
    cache_mb: NonNegativeFloat = 32
