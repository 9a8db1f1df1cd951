"""What to give up so as to get past a refusal, whether the request was translated or passed through."""

import re
from dataclasses import dataclass, replace

from adapters.catalog import Profile

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_UNBOUND = "bound to a different conversation"
_SIGNATURE_REJECTED = re.compile(
    rf"thought.signature|Base64 decoding failed|Invalid `(signature|data)`|{_UNBOUND}"
    r"|thinking.{0,80}cannot be modified|Expected `thinking`",
    re.IGNORECASE,
)
_SCHEMAS_REFUSED = re.compile(r"structured_outputs|too many strict tools|parameters with union types|too complex", re.I)
_FETCH_FAILED = "Cannot fetch content from the provided URL"


@dataclass(frozen=True, slots=True)
class Recovery:
    """What has been given up so far. Each `after_…` reads a 400's message, and gives None if it has no remedy."""

    unbound: bool = False
    """Claude has found thinking that belongs to another prefix, so ask it to drop just that."""
    unsigned: bool = False
    """The provider has rejected a signature, so send none."""
    unconstrained: bool = False
    """The provider has refused to enforce schemas, so emulate that."""
    fetches_links: bool = False
    """Vertex could not fetch a URL, so the gateway does."""
    refused_betas: tuple[str, ...] = ()
    refused_fields: tuple[tuple[str, ...], ...] = ()

    @property
    def loses_thinking(self) -> bool:
        return self.unbound or self.unsigned

    def drops_unbound_thinking(self, profile: Profile) -> bool:
        return self.unbound and not self.unsigned and BINDING_BETA in profile.betas

    def after_signature(self, message: str, profile: Profile) -> "Recovery | None":
        if _UNBOUND in message and not self.loses_thinking and BINDING_BETA in profile.betas:
            return replace(self, unbound=True)
        if not self.unsigned and (_SIGNATURE_REJECTED.search(message) or self.drops_unbound_thinking(profile)):
            return replace(self, unsigned=True)
        return None

    def after_translation(self, message: str) -> "Recovery | None":
        if not self.unconstrained and _SCHEMAS_REFUSED.search(message):
            return replace(self, unconstrained=True)
        if not self.fetches_links and _FETCH_FAILED in message:
            return replace(self, fetches_links=True)
        return None


NO_RECOVERY = Recovery()
