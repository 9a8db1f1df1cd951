"""One conversation with one model: the request to send, and its reply as events."""

from adapters.core import ApiError, Conversation, Usage, bad_reply, read_payloads, write_text
from adapters.core.conversation import Media, Text, ToolCall, ToolResult
from adapters.core.ending import Ending, more_telling
from adapters.core.events import ChoiceEvent, Finish, FinishReason
from adapters.core.usage import CHARACTERS_PER_TOKEN, TOKENS_PER_IMAGE
from adapters.planning import Plan
from adapters.planning.guarantees import Enforcer
from adapters.providers import claude, gemini, openapi, upstream_errors
from adapters.providers.reading import Reader
from adapters.providers.request import UpstreamRequest

WRONG_SHAPE = (TypeError, AttributeError, LookupError, ValueError, OverflowError)
"""What reading a payload raises if it is not as documented."""
_PROVIDERS = {"gemini": gemini, "claude": claude, "openapi": openapi}


def encode(plan: Plan) -> UpstreamRequest:
    """Call it once, before reading the plan's adjustments. The plan gives up what only the request needs."""
    request: UpstreamRequest = _PROVIDERS[plan.model.upstream].encode(plan)
    plan.turns, plan.tooling.declarations = [], []
    return request


class Translation:
    """Reads the reply to a plan."""

    def __init__(self, plan: Plan, first_choice: int = 0) -> None:
        self.plan = plan
        self.reader: Reader = _PROVIDERS[plan.model.upstream].Reader(plan, first_choice)
        self._may_call = bool(plan.tooling.client_names or plan.conversation.google)
        guarantees = plan.tooling.guarantees
        self._enforcer = Enforcer(guarantees, first_choice) if guarantees else None
        self._reason: FinishReason | None = None

    def feed(self, data: bytes) -> list[ChoiceEvent]:
        """Read one event's data, or a whole plain reply."""
        try:
            for payload in read_payloads(data, exact=self._may_call):
                if payload.get("error"):
                    raise upstream_errors.from_payload(payload)
                self.reader.feed(payload)
        except WRONG_SHAPE as error:
            raise wrong_shape(error) from None
        return self._take()

    def close(self) -> list[ChoiceEvent]:
        try:
            self.reader.close()
        except WRONG_SHAPE as error:
            raise wrong_shape(error) from None
        return self._take()

    def cut_short(self) -> list[ChoiceEvent]:
        self.reader.cut_short()
        return self._take()

    def usage(self) -> Usage | None:
        try:
            return self.reader.usage()
        except WRONG_SHAPE:
            return None

    def ending(self) -> Ending:
        return Ending(self.reader.response_id, self.reader.vertex_reason(), self._reason)

    def _take(self) -> list[ChoiceEvent]:
        output = self.reader.output
        events, output.events = output.events, []
        if self._enforcer:
            events = self._enforcer.filter(events)
        for event in events:
            if type(event) is Finish:
                self._reason = more_telling(self._reason, event.reason)
        return events


def estimate_input(conversation: Conversation) -> int:
    characters = sum(len(tool.description or "") + len(tool.parameters) for tool in conversation.tools)
    media = 0
    for message in conversation.messages:
        for outer in message.parts:
            for part in outer.parts if type(outer) is ToolResult else [outer]:
                if type(part) is Text:
                    characters += len(part.text)
                elif type(part) is ToolCall:
                    characters += len(write_text(part.arguments))
                media += type(part) is Media
    return characters // CHARACTERS_PER_TOKEN + media * TOKENS_PER_IMAGE + 1


def wrong_shape(error: Exception) -> ApiError:
    return bad_reply(f"Vertex AI's reply has an unexpected shape ({type(error).__name__}).")
