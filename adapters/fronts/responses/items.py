"""A request's items, as neutral messages."""

from collections.abc import Sequence
from typing import Any

from adapters.core import Conversation, Json, SignedTurn, invalid, media, unsupported
from adapters.core.conversation import Media, Message, Part, Text, ToolCall, ToolResult
from adapters.core.parsing import Embedded
from adapters.fronts.chat.messages import read_arguments, read_audio, read_file
from adapters.fronts.responses.tools import CUSTOM_INPUT, TOOL_SEARCH, flat_name, names_of

_DETAILS = {"auto": None, "original": "high"}


class Transcript:
    """The assistant's items that stand together are one turn, as its signed thinking covers them all."""

    def __init__(self, conversation: Conversation) -> None:
        self._messages: list[Message] = []
        self._turn: Message | None = None
        self._thoughts: list[str] = []
        """Those of that turn."""
        self._conversation = conversation
        self._embedded = conversation.embedded

    def messages(self) -> list[Message]:
        self._end_turn()
        return [message for message in self._messages if message.parts or message.role == "user"]

    def add(self, item: Json, param: str) -> None:
        kind = item["type"]
        if kind == "message":
            self._add_message(item["role"], _content(item["content"], f"{param}.content", self._embedded))
        elif kind == "reasoning":
            self._add_reasoning(item)
        elif kind in ("function_call", "custom_tool_call", "tool_search_call"):
            self._assistant().parts.append(self._call(item))
        elif kind == "tool_search_output":
            found = Text(f"These tools can now be called: {', '.join(names_of(item['tools'])) or 'none'}.")
            self._add_message("user", [ToolResult(item["call_id"], [found])])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            output = _content(item["output"], f"{param}.output", self._embedded)
            self._add_message("user", [ToolResult(item["call_id"], output)])
        elif kind == "image_generation_call" and item.get("result"):
            mime_type = f"image/{item.get('output_format') or 'png'}"
            self._assistant().parts.append(media.from_data("image", item["result"], param, self._embedded, mime_type))

    def _assistant(self) -> Message:
        if self._turn is None:
            self._turn = Message("assistant", [])
            self._messages.append(self._turn)
        return self._turn

    def _end_turn(self) -> None:
        if self._turn and self._thoughts:
            self._turn.reasoning, self._thoughts = "".join(self._thoughts), []
        self._turn = None

    def _add_message(self, role: str, parts: Sequence[Part]) -> None:
        if role == "assistant":
            self._assistant().parts += parts
            return
        if role != "user":
            media.refuse_in_system(parts)
        self._end_turn()
        self._messages.append(Message("user" if role == "user" else "system", [*parts]))

    def _add_reasoning(self, item: Json) -> None:
        turn = self._assistant()
        if thoughts := item.get("content") or item.get("summary"):
            self._thoughts.append("\n\n".join(thought["text"] for thought in thoughts))
        if token := item.get("encrypted_content"):
            if (signed := SignedTurn.from_token(token, self._embedded)) is None:
                self._conversation.adjustments["encrypted_content"] = "it is damaged, or was not made by this gateway"
                return
            turn.signed = signed
            if turn.parts:  # It is a response's last item, so what follows is another turn.
                self._end_turn()

    def _call(self, item: Json) -> ToolCall:
        if item["type"] == "custom_tool_call":
            return ToolCall(item["call_id"], flat_name(item), {CUSTOM_INPUT: item.get("input") or ""})
        name = TOOL_SEARCH if item["type"] == "tool_search_call" else flat_name(item)
        return ToolCall(item["call_id"], name, read_arguments(item.get("arguments"), self._conversation))


def _content(content: str | list[Json], param: str, embedded: Embedded) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [_part(part, f"{param}[{number}]", embedded) for number, part in enumerate(content)]


def _part(part: Any, param: str, embedded: Embedded) -> Text | Media:
    kind = part["type"]
    if kind == "input_image":
        if not (url := part.get("image_url")) and "://" not in (url := part.get("file_id") or ""):
            raise unsupported("Vertex AI has no uploaded files. Send an 'image_url', which may be a data URL.", param)
        image = media.from_url("image", url, param, embedded)
        image.detail = _DETAILS.get(part.get("detail"), part.get("detail"))
        return image
    if kind == "input_file":
        if not (part.get("file_url") or part.get("file_data") or part.get("file_id")):
            raise invalid("A file needs 'file_data' or a 'file_url'.", param)
        if url := part.get("file_url"):
            return media.from_url("document", url, param, embedded, part.get("mime_type"))
        return read_file(part, param, embedded)
    if kind == "input_audio":
        return read_audio(part["input_audio"], param, embedded)
    return Text(part["refusal"] if kind == "refusal" else part["text"])
