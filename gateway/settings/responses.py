"""How long, and in how much room, responses are stored."""

from pydantic import PositiveFloat

from gateway.settings.section import Section


class ResponsesSettings(Section):
    days: PositiveFloat = 30
    store_mb: PositiveFloat = 1024
    """Past this, whole conversations go, the oldest first, from the caller who holds most."""
    conversation_mb: PositiveFloat = 256
    """The most that one request may read back from the store."""
