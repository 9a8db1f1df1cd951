"""From a verified token's claims to a caller's name."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from gateway.auth.refusal import unauthorized
from gateway.settings.issuers import Issuer

MAX_PRINCIPAL_LENGTH = 512
MAX_NAME_PART = 128


@dataclass(frozen=True, slots=True)
class Principal:
    """Whom a token names. A batch keeps it, to be checked again after the token has gone."""

    id: str
    may_fit_wildcards: bool

    @classmethod
    def of(cls, issuer: Issuer, claims: dict[str, Any]) -> "Principal":
        return cls(found := _id(issuer, claims), _is_vouched_for(issuer, found, claims))


def match(issuer: Issuer, principal: Principal) -> str:
    """An entry that names the principal beats one with a wildcard. Otherwise the first wins. Raises a Refusal."""
    is_email = issuer.principal_claim == "email"
    entries = [
        (entry.lower() if is_email else entry, name)
        for name, settings in issuer.callers.items()
        for entry in settings.allow
    ]
    names = [name for entry, name in entries if entry == principal.id]
    if not names and principal.may_fit_wildcards:
        names = [name for entry, name in entries if "*" in entry and _fits(principal.id, entry, is_email=is_email)]
    if not names:
        raise unauthorized(f"This token is valid, but {principal.id!r} is not on the gateway's allow-list.")
    return f"{names[0]}/{_as_name(principal.id)}" if issuer.callers[names[0]].each_is == "caller" else names[0]


def _id(issuer: Issuer, claims: dict[str, Any]) -> str:
    principal = claims.get(claim := issuer.principal_claim)
    if not (type(principal) is str and 0 < len(principal) <= MAX_PRINCIPAL_LENGTH and principal.isprintable()):
        raise unauthorized(f"This token has no usable `{claim}` claim.")
    if claim != "email":
        return principal
    # IAP has no such claim. It signs in Google accounts, or with `gcip` users who may have chosen their own address.
    is_by_iap = issuer.preset == "iap" and "gcip" not in claims
    if not (is_by_iap or claims.get("email_verified") is True or claims.get("email_verified") == "true"):
        raise unauthorized("This token's email address is not verified.")
    return principal.encode().lower().decode()  # ASCII only: the Kelvin sign's lower case is a plain k.


def _is_vouched_for(issuer: Issuer, principal: str, claims: dict[str, Any]) -> bool:
    """A personal Google account, which has no `hd`, can keep a company's address after its owner has left."""
    return issuer.preset != "google" or "hd" in claims or principal.endswith(".gserviceaccount.com")


def _fits(principal: str, entry: str, *, is_email: bool) -> bool:
    return bool(re.fullmatch(("[^@]*" if is_email else ".*").join(map(re.escape, entry.split("*"))), principal))


def _as_name(principal: str) -> str:
    """Names are joined by spaces and colons in the store's keys, so it has neither. No two principals share one."""
    name = quote(principal, safe="@+:").replace(":", "/")
    if len(name) <= MAX_NAME_PART:
        return name
    return f"{name[: MAX_NAME_PART - 32]}={hashlib.sha256(principal.encode()).hexdigest()[:32]}"
