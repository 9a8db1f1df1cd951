"""Keeps callers from reaching, with the gateway's Google identity, what the operator has not listed."""

import re
from urllib.parse import unquote

from adapters.core import ApiError, Json
from gateway.guard.locations import Use
from gateway.guard.uses import uses_in
from gateway.settings.identity import IdentitySettings

_CLIMBS = re.compile(r"(^|[/\\])\.\.([/\\?#;]|$)|[\x00-\x1f]")

Claims = dict[str, ApiError]
"""URLs that seem to bring their own authority, each with the refusal that is due if it does not."""


class IdentityGuard:
    def __init__(self, settings: IdentitySettings) -> None:
        self._allowed: dict[str, tuple[str, ...]] = dict(settings)

    def check(self, body: Json, model_id: str = "", inert: tuple[str, ...] = ()) -> Claims:
        """Raises a 403 for a tuned model, or whatever else an upstream body refers to, that is not listed."""
        kind, _, endpoint = model_id.partition("/")
        if kind == "endpoints" and (refusal := self._refusal(Use("endpoints", endpoint), None)):
            raise refusal
        claims = {}
        for use, field in uses_in(body, inert):
            if refusal := self._refusal(use, field):
                if not use.claim:
                    raise refusal
                claims[use.claim] = refusal
        return claims

    def _refusal(self, use: Use, field: str | None) -> ApiError | None:
        if any(_covers(entry, use.wanted) for entry in self._allowed[use.setting]):
            return None
        shown = use.wanted[:300].partition("?")[0]
        return ApiError(
            403,
            f"The gateway does not lend its Google identity for {shown!r}."
            f" The operator can allow it in identity.{use.setting}.",
            "identity_not_allowed",
            field and field[:100],
        )


def _covers(entry: str, wanted: str) -> bool:
    if entry in ("*", wanted):
        return True
    if entry.startswith("http"):
        wanted = wanted.partition("?")[0]
    below = wanted == entry or wanted.startswith(entry.removesuffix("/") + "/")
    return below and not _CLIMBS.search(unquote(wanted))
