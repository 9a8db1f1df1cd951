"""What the audio APIs share: the route of a request, and a call that Gemini's provider encodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from adapters.audio import transcription
from adapters.audio.transcript import TranscriptMeter
from adapters.catalog import Model
from adapters.catalog.profile import Purpose
from adapters.core import Conversation, Json, flatten, protection
from adapters.fronts.defaults import with_defaults
from adapters.planning import Plan, PlanOptions, Recovery
from adapters.providers.meter import Meter
from adapters.providers.translation import encode
from gateway.billing.users import user_in
from gateway.context import RequestContext
from gateway.guard.headers import vetted_headers
from gateway.media.recordings import Piece
from gateway.pipeline import Call, RelayedAttempt
from gateway.routing.router import Route, Router, model_name
from gateway.vertex import Outbound, Target


def resolve(router: Router, context: RequestContext, body: Json, purpose: Purpose, usual: str) -> tuple[Json, Route]:
    """The body with its alias's defaults, and its route. Open WebUI names no model, and gets the `usual` one."""
    body = protection.under_google(flatten(body))
    if body.get("model") in (None, ""):
        body["model"] = usual
    route = context.route = router.route(model_name(body), purpose)
    context.user = context.user or user_in(body)
    is_for_chat = isinstance(route.defaults.get("response_format"), dict)  # An alias may serve both.
    body = with_defaults(body, route.defaults | {"response_format": None} if is_for_chat else route.defaults)
    return body, router.within(route, body)


@dataclass
class AudioCall(Call[bytes]):
    context: RequestContext
    route: Route
    labels: dict[str, str]
    conversation: Conversation
    check_model: Callable[[Model], None]
    """Raises a 400 for a model that cannot do the work. Such a fallback is passed over."""
    new_meter: Callable[[], Meter]
    config: Json
    """More for `generationConfig`."""
    audio_seconds: float | None = None
    """Of the recording that it sends."""
    takes_priority = True

    async def prepare(self, target: Target, recovery: Recovery) -> RelayedAttempt:
        self.check_model(target.model)
        conversation = replace(self.conversation, google=self.route.protections_at(target) | self.conversation.google)
        plan = Plan(conversation, target.model, PlanOptions(target.location, self.context.caller.labels(self.labels)))
        request = encode(plan)
        request.body.setdefault("generationConfig", {}).update(self.config)
        outbound = Outbound(target.url(request.version, request.resource), request.body, vetted_headers(self.context))
        attempt = RelayedAttempt(outbound, self.new_meter(), conversation.stream)
        attempt.adjustments, attempt.audio_seconds = plan.adjustments, self.audio_seconds
        return attempt


def transcription_call(
    context: RequestContext, route: Route, labels: dict[str, str], asked: transcription.Transcription, piece: Piece
) -> AudioCall:
    seconds, new_meter = piece.span.seconds, partial(TranscriptMeter, is_timed=asked.is_timed)
    conversation = asked.of_piece(piece.mime_type, piece.data, seconds)
    return AudioCall(context, route, labels, conversation, transcription.check_model, new_meter, asked.config, seconds)
