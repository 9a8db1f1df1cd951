"""What to give up so as to get past a refusal, whether the request was translated or passed through."""

import re
from dataclasses import dataclass, replace

from adapters.catalog import Profile

BINDING_BETA = "thinking-binding-controls-2026-08-01"
STRUCTURED_OUTPUTS, WEB_SEARCH, FLEX = "structured_outputs", "web_search", "flex"
PREAMBLES = "preambles"
"""Text beside a turn's calls, which the openapi endpoint is reported to refuse from Gemini 3.5."""
NAMED_BY_GOOGLE = frozenset({STRUCTURED_OUTPUTS, WEB_SEARCH, FLEX})
"""These hold for every caller. Any other refusal is a guess, kept for one caller once its request has succeeded."""

_BETA = "beta "
"""Marks a beta among the refused features. A client names its betas, and must not pass one off as a feature."""
_UNBOUND = "bound to a different conversation"
_SIGNATURE_REJECTED = re.compile(
    rf"thought.signature|Base64 decoding failed|Invalid `(signature|data)`|{_UNBOUND}"
    r"|thinking.{0,80}cannot be modified|Expected `thinking`",
    re.IGNORECASE,
)
_SCHEMAS_REFUSED = re.compile(r"too many strict tools|parameters with union types|too complex", re.IGNORECASE)
_LIMIT_TOO_HIGH = re.compile(
    r"max_?(output|completion)?_?tokens.{0,80}(too large|exceed|at most|less than|supported range| > )"
    r"|tokens? (in|for) the completion",
    re.IGNORECASE,
)
_FETCH_FAILED = "Cannot fetch content from the provided URL"
# Each is matched from the start, as a message can quote a request, and what is learnt holds for every caller.
_DENIED = r"Organization Policy constraint .{0,300}disallowed feature "
_REFUSALS = {
    STRUCTURED_OUTPUTS: re.compile(
        rf"{_DENIED}structured_outputs|(output_config\.format|tools\.\d+\.custom\.strict): Extra inputs [a-z ]+\.?$"
    ),
    WEB_SEARCH: re.compile(rf"{_DENIED}web_search"),
    FLEX: re.compile(r"Flex API is not supported"),
    PREAMBLES: re.compile(r"Request contains an invalid argument"),
}


@dataclass(frozen=True, slots=True)
class Recovery:
    """What has been given up so far. Each `after_…` reads a 400's message, and gives None if it has no remedy."""

    unbound: bool = False
    """Claude has found thinking that belongs to another prefix, so ask it to drop just that."""
    unsigned: bool = False
    """The provider has rejected a signature, so send none."""
    unconstrained: bool = False
    """The provider has refused to enforce this request's schemas, so emulate that."""
    fetches_links: bool = False
    """Vertex could not fetch a URL, so the gateway does."""
    unlimited: bool = False
    """An open model has refused a token limit that is above its own, so send none."""
    translates: bool = False
    """Claude has refused a flaw of a request that was passed through, which translating it mends."""
    fits_tools: bool = False
    """Claude has refused a tool's schema that was passed through, so fit them all."""
    refused_fields: tuple[tuple[str, ...], ...] = ()
    """The paths of the fields that Claude has refused for want of their beta."""
    refused: frozenset[str] = frozenset()
    """What this target refuses whatever the request, and remembers. For the betas in it, use the methods."""

    @property
    def loses_thinking(self) -> bool:
        return self.unbound or self.unsigned

    @property
    def may_constrain(self) -> bool:
        return not self.unconstrained and STRUCTURED_OUTPUTS not in self.refused

    def drops_unbound_thinking(self, profile: Profile) -> bool:
        return self.unbound and not self.unsigned and BINDING_BETA in profile.betas

    def without(self, *refused: str) -> "Recovery":
        return replace(self, refused=self.refused.union(refused))

    def without_betas(self, betas: list[str]) -> "Recovery":
        return self.without(*[_BETA + beta for beta in betas])

    def unrefused_betas(self, betas: list[str]) -> list[str]:
        return [beta for beta in betas if _BETA + beta not in self.refused] if self.refused else betas

    def after_signature(self, message: str, profile: Profile) -> "Recovery | None":
        if _UNBOUND in message and not self.loses_thinking and BINDING_BETA in profile.betas:
            return replace(self, unbound=True)
        if not self.unsigned and (_SIGNATURE_REJECTED.search(message) or self.drops_unbound_thinking(profile)):
            return replace(self, unsigned=True)
        return None

    def after_feature(self, message: str, spare: list[str]) -> "Recovery | None":
        """`spare` are the features that the request used, and can do without."""
        found = next((each for each in spare if each not in self.refused and _REFUSALS[each].match(message)), None)
        return self.without(found) if found else None

    def after_limit(self, message: str) -> "Recovery | None":
        return replace(self, unlimited=True) if not self.unlimited and _LIMIT_TOO_HIGH.search(message) else None

    def after_translation(self, message: str) -> "Recovery | None":
        if self.may_constrain and _SCHEMAS_REFUSED.search(message):
            return replace(self, unconstrained=True)
        if not self.fetches_links and _FETCH_FAILED in message:
            return replace(self, fetches_links=True)
        return None


NO_RECOVERY = Recovery()
