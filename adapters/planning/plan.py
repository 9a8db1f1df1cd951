"""One request to one model, with every parameter honoured, emulated, adjusted or refused."""

from dataclasses import dataclass, field, replace
from typing import Literal

from adapters.catalog import Model
from adapters.core import ApiError, Conversation, protection, unsupported
from adapters.core.conversation import Text
from adapters.core.stops import MAX_STOP_LENGTH, MAX_STOPS
from adapters.planning import media, thinking
from adapters.planning.history import UNPAIRED, History
from adapters.planning.pairing import paired
from adapters.planning.recovery import BINDING_BETA, FLEX, NO_RECOVERY, STRUCTURED_OUTPUTS, WEB_SEARCH, Recovery
from adapters.planning.speakers import labelled
from adapters.planning.tools import Tooling
from adapters.schema import Fitter, Progress

SEARCH_DENIED = "may not search the web under the organization policy vertexai.allowedPartnerModelFeatures"
CachePolicy = Literal["auto", "always", "off"]


@dataclass(slots=True)
class PlanOptions:
    """What the gateway, not the client, decides."""

    location: str = "global"
    labels: dict[str, str] = field(default_factory=dict)
    prompt_cache: CachePolicy = "auto"
    candidates: int = 1
    recovery: Recovery = NO_RECOVERY
    is_fallback: bool = False
    """A fallback that cannot read all the media is passed over, for a model that can."""


class Plan:
    def __init__(
        self, conversation: Conversation, model: Model, options: PlanOptions, progress: Progress | None = None
    ) -> None:
        """Raises ApiError if the model cannot take the conversation. With `progress`, it may raise FittingPaused."""
        self.conversation = conversation
        self.model = model
        self.profile = profile = model.profile
        self.options = options
        self.adjustments = dict(conversation.adjustments)
        self.spare = [STRUCTURED_OUTPUTS] if profile.family == "claude" else []
        """The features that it may use, and could do without if the target refuses them."""
        if conversation.web_search is not None:
            self.conversation = conversation = self._fit_search()
        self._refuse_unsupported()
        self._report_dropped_options()

        self.max_tokens = self._max_tokens() if conversation.max_tokens else None
        if conversation.anthropic and model.entry and profile.family == "claude":  # An unlisted profile is a guess.
            conversation = thinking.fit_claudes_own(conversation, profile, self.max_tokens, self.adjustments)
            self.conversation = conversation
        if profile.family == "gemini" and conversation.google.get("thinking_config"):
            self.conversation = conversation = thinking.fit_geminis_own(conversation, profile, self.adjustments)
        self.thinking = thinking.choose(conversation, profile, self.adjustments)
        budgeted = profile.family == "claude" and self.thinks_on_a_budget
        self.tooling = Tooling(
            conversation,
            model,
            Fitter(progress),
            may_force=not budgeted,
            may_constrain=options.recovery.may_constrain,
        )
        if self.tooling.flaws:
            self.adjust("tools", self.tooling.describe_flaws())

        history = self._history()
        self.system = history.system + [Text(words) for words in self.tooling.instructions]
        self.turns = history.turns
        self.is_only_words = not (conversation.embedded.media or history.has_native_blocks)
        """Whether the turns hold nothing but text and tool data, and so refer Vertex to nothing."""
        if options.recovery.unsigned:
            self.adjust("thinking", "the provider rejected a signature, so earlier thinking was left out")
        is_constrained = budgeted or self.tooling.json_mode or self.thinking is not None
        self.added_text = self.tooling.order
        """What the gateway says in the user's name, after the history."""
        if not self.added_text and self.turns[-1].role == "assistant" and (not profile.prefill or is_constrained):
            self.added_text = "Continue."
            self.adjust("messages", "this request cannot end with the assistant's turn, so 'Continue.' was added")
        if self.added_text:
            history.add_user_text(self.added_text)

        self.sampling = self._sampling() if conversation.sampling else {}
        self.stop = self._stop() if conversation.stop else []
        self.tier = self._tier() if conversation.tier else None
        self.headers = {"x-vertex-ai-llm-shared-request-type": self.tier} if self.tier else {}
        betas = conversation.anthropic.get("betas", []) + ([BINDING_BETA] if self.drops_unbound_thinking else [])
        if betas:
            self.headers["anthropic-beta"] = ",".join(betas)

    @property
    def drops_unbound_thinking(self) -> bool:
        return self.options.recovery.drops_unbound_thinking(self.profile)

    @property
    def shows_default_thoughts(self) -> bool:
        """Only where thinking is always on can summaries be asked for without turning it on."""
        return self.conversation.show_thoughts and self.profile.thinking_off == "never"

    def adjust(self, param: str, reason: str) -> None:
        self.adjustments[self.conversation.name_of(param)] = reason

    @property
    def thinks_on_a_budget(self) -> bool:
        if native := self.conversation.anthropic.get("thinking"):
            return bool(native.get("type") == "enabled")
        return bool(self.thinking and self.thinking.budget)

    def _max_tokens(self) -> int | None:
        asked, profile = self.conversation.max_tokens, self.profile
        if self.options.recovery.unlimited and profile.family == "open":
            self.adjust("max_tokens", "this model refused it, and writes no more than that anyway")
            return None
        most = profile.max_continued_output if profile.continues else profile.max_output
        if asked and most and asked > most:
            self.adjust("max_tokens", f"this model writes at most {most} tokens")
            return most
        return asked

    def _history(self) -> History:
        conversation, options = self.conversation, self.options
        messages, family = conversation.messages, None if options.recovery.unsigned else self.profile.family
        if conversation.embedded.media:
            messages = media.fit(conversation, self.model, self.adjustments, may_omit=not options.is_fallback)
        if conversation.has_speakers and self.profile.is_text_chat:
            messages = labelled(messages)
        elif conversation.has_speakers:
            self.adjust("messages.name", "this model would take a speaker's name for part of its task")
        try:
            return History(messages, family)
        except ApiError as error:
            if error.code not in UNPAIRED:
                raise
        history = History(paired(messages), family)
        self.adjust("messages", "its tool calls and results did not pair up, and were mended")
        return history

    def _tier(self) -> str | None:
        tier, options = self.conversation.tier, self.options
        has_flex = self.profile.has_flex_in(options.location) and FLEX not in options.recovery.refused
        if self.profile.family != "gemini" or (tier == FLEX and not has_flex):
            self.adjust("service_tier", f"{self.model.id} has no {tier} tier in {options.location}")
            return None
        if tier == FLEX:
            self.spare.append(FLEX)
        return tier

    def _fit_search(self) -> Conversation:
        conversation, obstacle = self.conversation, self._search_obstacle()
        if obstacle and not conversation.search_is_optional:
            self._refuse("web_search_options", obstacle)
        if conversation.tools:  # With none, the client is better served by Vertex's own refusal.
            self.spare.append(WEB_SEARCH)
            obstacle = SEARCH_DENIED if WEB_SEARCH in self.options.recovery.refused else obstacle
        if not obstacle:
            return conversation
        self.adjust("web_search_options", f"{self.model.id} {obstacle}")
        return replace(conversation, web_search=None)

    def _search_obstacle(self) -> str | None:
        if not self.profile.web_search:
            return "cannot search the web"
        if self.conversation.tools and not self.profile.search_with_tools:
            return "cannot search the web and call tools in one request"
        return None

    def _refuse_unsupported(self) -> None:
        conversation, profile = self.conversation, self.profile
        if conversation.logprobs is not None and not profile.logprobs:
            self._refuse("logprobs", "gives no logprobs")
        if conversation.json and "text" not in profile.outputs:
            self._refuse("response_format", "writes no text, and so no JSON")
        for modality in conversation.modalities:
            if modality not in profile.outputs or self.model.upstream != "gemini":
                self._refuse("modalities", f"does not produce {modality} through this API")
        if profile.family == "gemini" and (conversation.web_search or {}).get("allowed_domains"):
            self._refuse("web_search_options", "cannot limit a search to some domains")
        if "cached_content" in conversation.google and not profile.cached_content:
            self._refuse("extra_body.google.cached_content", "does not read cached content")
        if conversation.google and self.model.upstream != "gemini":
            honoured = ("safety_settings",) if profile.family == "gemini" else ()
            protection.refuse_gemini_options(conversation.google, self.model.id, honoured)
        if "tools" in conversation.google and profile.family != "gemini":
            self._refuse("extra_body.google.tools", "does not have Gemini's tools")

    def _refuse(self, param: str, reason: str) -> None:
        raise unsupported(f"{self.model.id} {reason}.", self.conversation.name_of(param))

    def _report_dropped_options(self) -> None:
        conversation, upstream = self.conversation, self.model.upstream
        if upstream != "openapi":
            for name in conversation.unknown:
                self.adjust(name, "this model has no such parameter")
        if self.profile.family != "gemini":
            for name in conversation.google.keys() - {"thinking_config"}:
                self.adjust(f"google.{name}", "only Gemini takes it")
        if conversation.labels and upstream == "openapi":
            self.adjust("labels", "the openapi endpoint takes no billing labels")

    def _sampling(self) -> dict[str, float]:
        sampling = {}
        ranges: dict[str, tuple[float, float]] = self.profile.sampling  # type: ignore[assignment]
        for knob, value in self.conversation.sampling.items():
            if knob not in ranges:
                self.adjust(knob, "this model does not take it")
                continue
            low, high = ranges[knob]
            if not low <= value <= high:
                self.adjust(knob, f"this model takes {low:g} to {high:g}")
                # Clamping would make every large seed the same one.
                value = value % high if knob == "seed" else min(max(value, low), high)
            sampling[knob] = int(value) if knob in ("seed", "top_k") else value
        if self.profile.one_sampler and "temperature" in sampling and sampling.pop("top_p", None) is not None:
            self.adjust("top_p", "this model takes temperature or top_p, not both")
        return sampling

    def _stop(self) -> list[str]:
        """Those to send. The gateway looks for the rest."""
        stop = list(dict.fromkeys(filter(None, self.conversation.stop)))
        is_claude = self.profile.family == "claude"  # It refuses blank ones.
        sent = [each for each in stop if not (is_claude and each.isspace())][: self.profile.max_stop]
        if (is_claude or len(sent) < len(stop)) and len(stop) > MAX_STOPS:
            self._refuse("stop", f"takes at most {MAX_STOPS} stop sequences")
        if len(sent) < len(stop):
            self.tooling.guarantees.stops = [each for each in stop if each not in sent]
            if max(map(len, self.tooling.guarantees.stops)) > MAX_STOP_LENGTH:
                self._refuse("stop", f"takes such a stop sequence only up to {MAX_STOP_LENGTH} characters")
        return sent
