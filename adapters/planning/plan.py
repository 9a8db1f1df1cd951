"""One request to one model, with every parameter honoured, emulated, adjusted or refused."""

from dataclasses import dataclass, field, replace
from typing import Literal

from adapters.catalog import Model
from adapters.core import Conversation, protection, unsupported
from adapters.core.conversation import Text
from adapters.core.stops import MAX_STOP_LENGTH, MAX_STOPS
from adapters.planning import media, thinking
from adapters.planning.history import History
from adapters.planning.recovery import BINDING_BETA, NO_RECOVERY, Recovery
from adapters.planning.tools import Tooling
from adapters.schema import Fitter, Progress


@dataclass(slots=True)
class PlanOptions:
    """What the gateway, not the client, decides."""

    location: str = "global"
    labels: dict[str, str] = field(default_factory=dict)
    prompt_cache: Literal["auto", "always", "off"] = "auto"
    candidates: int = 1
    recovery: Recovery = NO_RECOVERY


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
        if conversation.web_search is not None and (obstacle := self._search_obstacle()):
            if not conversation.search_is_optional:
                self._refuse("web_search_options", obstacle)
            self.adjust("web_search_options", f"{model.id} {obstacle}")
            self.conversation = conversation = replace(conversation, web_search=None)
        self._refuse_the_impossible()
        self._name_the_foreign()

        self.max_tokens = conversation.max_tokens
        if self.max_tokens and profile.max_output and not profile.continues:
            self.max_tokens = min(self.max_tokens, profile.max_output)
        if conversation.anthropic and model.entry and profile.family == "claude":  # An unlisted profile is a guess.
            conversation = thinking.fit_claudes_own(conversation, profile, self.max_tokens, self.adjustments)
            self.conversation = conversation
        self.thinking = thinking.choose(conversation, profile, self.adjustments)
        budgeted = profile.family == "claude" and self.thinks_on_a_budget
        self.tooling = Tooling(
            conversation,
            model,
            Fitter(progress),
            may_force=not budgeted,
            may_constrain=not options.recovery.unconstrained,
        )

        history = History(conversation.messages, None if options.recovery.unsigned else profile.family)
        self.system = history.system + [Text(words) for words in self.tooling.instructions]
        self.turns = history.turns
        self.is_only_words = not (conversation.embedded.media or history.has_native_blocks)
        """Whether the turns hold nothing but text and tool data, and so refer Vertex to nothing."""
        if options.recovery.unsigned:
            self.adjust("thinking", "the provider rejected a signature, so earlier thinking was left out")
        is_constrained = budgeted or self.tooling.json_mode or self.thinking is not None
        self.last_words = self.tooling.order
        """What the gateway says in the user's name, after the history."""
        if not self.last_words and self.turns[-1].role == "assistant" and (not profile.prefill or is_constrained):
            self.last_words = "Continue."
            self.adjust("messages", "this request cannot end with the assistant's turn, so 'Continue.' was added")
        if self.last_words:
            history.add_order(self.last_words)

        self.sampling = self._sampling() if conversation.sampling else {}
        self.stop = self._stop() if conversation.stop else []
        if self.max_tokens != conversation.max_tokens:
            self.adjust("max_tokens", f"this model writes at most {profile.max_output} tokens")
        self.tier = conversation.tier
        if self.tier and (profile.family != "gemini" or (self.tier == "flex" and options.location != "global")):
            self.adjust("service_tier", f"{model.id} has no {self.tier} tier in {options.location}")
            self.tier = None

    @property
    def headers(self) -> dict[str, str]:
        if self.drops_unbound_thinking:
            return {"anthropic-beta": BINDING_BETA}
        return {"x-vertex-ai-llm-shared-request-type": self.tier} if self.tier else {}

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

    def _search_obstacle(self) -> str | None:
        if not self.profile.web_search:
            return "cannot search the web"
        if self.conversation.tools and not self.profile.search_with_tools:
            return "cannot search the web and call tools in one request"
        return None

    def _refuse_the_impossible(self) -> None:
        conversation, profile = self.conversation, self.profile
        for part in conversation.embedded.media:
            media.check(part, self.model)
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

    def _name_the_foreign(self) -> None:
        conversation, upstream = self.conversation, self.model.upstream
        if upstream != "openapi":
            for name in conversation.unknown:
                self.adjust(name, "this model has no such parameter")
        if self.profile.family != "gemini":
            for name in conversation.google.keys() - {"thinking_config"}:
                self.adjust(f"google.{name}", "only Gemini takes it")
        if conversation.labels and upstream != "gemini":
            self.adjust("labels", "only native Gemini requests carry billing labels")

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
        stop = list(dict.fromkeys(filter(None, self.conversation.stop)))
        most = self.profile.max_stop
        if most is not None and len(stop) > most:
            self._refuse("stop", f"takes at most {most} stop sequences")
        if self.profile.family != "claude":
            return stop
        if len(stop) > MAX_STOPS or any(each.isspace() and len(each) > MAX_STOP_LENGTH for each in stop):
            self._refuse(
                "stop", f"takes at most {MAX_STOPS} stop sequences, and blank ones of {MAX_STOP_LENGTH} characters"
            )
        self.tooling.guarantees.stops = [each for each in stop if each.isspace()]  # Claude refuses these.
        return [each for each in stop if not each.isspace()]
