"""Keeps a long history as the client's bytes while its reply is awaited."""

from collections.abc import Callable

from adapters.core.conversation import Conversation
from adapters.core.signed import SignedTurn

Reread = Callable[[], Conversation]
"""Decodes the request again."""

LEAST_MESSAGES = 10


def is_long(messages: object) -> bool:
    """A short one is too few objects to be worth keeping the bytes for."""
    return isinstance(messages, list) and len(messages) >= LEAST_MESSAGES


class Stowage:
    """A history is thousands of objects, which only a further attempt or an estimate of usage needs again.

    Freed at once, they are still in the CPU's cache, and the next request takes their place.
    """

    def __init__(self, conversation: Conversation, reread: Reread | None) -> None:
        self._conversation = conversation
        self._reread = reread
        self._signed: list[SignedTurn | None] = []

    def stow(self) -> None:
        conversation = self._conversation
        if self._reread:
            self._signed = [message.signed for message in conversation.messages]
            conversation.messages.clear()  # In place, as a plan's copy of the conversation shares the lists.
            conversation.tools.clear()

    def unpack(self) -> None:
        if self._reread and self._signed:
            again = self._reread()
            for message, signed in zip(again.messages, self._signed, strict=True):
                message.signed = signed
            self._conversation.messages += again.messages
            self._conversation.tools += again.tools
            self._signed = []

    def keep_unpacked(self) -> None:
        """For a conversation that has come to hold more than the bytes do."""
        self._reread = None
