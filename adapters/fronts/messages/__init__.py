"""Anthropic's Messages, for models other than Claude."""

from adapters.fronts.messages.reply import MessagesWriter
from adapters.fronts.messages.request import decode, fold_chat_fields
from adapters.fronts.messages.shapes import MessagesRequest

__all__ = ["MessagesRequest", "MessagesWriter", "decode", "fold_chat_fields"]
