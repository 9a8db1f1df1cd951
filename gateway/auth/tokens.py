"""Checks signed tokens, and remembers the good ones so that a request pays for no signature."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jwt
from cachetools import LRUCache

from gateway.auth.allow_list import Principal, match
from gateway.auth.refusal import Refusal, unauthorized, undecided
from gateway.auth.signing_keys import KeySource, SigningKeys
from gateway.settings.issuers import Issuer

SKEW_SECONDS = 30
MAX_TOKEN_BYTES = 16 * 1024
MAX_REMEMBERED = 10_000
_PROBLEMS = {
    jwt.InvalidAudienceError: "This token is for another audience.",
    jwt.ImmatureSignatureError: "This token is not valid yet.",
    jwt.MissingRequiredClaimError: "This token lacks an `aud` or an `exp` claim.",
}


class Verified(NamedTuple):
    caller: str
    principal: Principal
    expires: float
    signer: SigningKeys
    keys: list[jwt.PyJWK]
    """The signer's keys at that time."""


class Tokens:
    def __init__(self) -> None:
        self._issuers: Mapping[str, Issuer] = {}
        self._signers: dict[KeySource, SigningKeys] = {}
        self._verified: LRUCache[tuple[str, bool], Verified] = LRUCache(MAX_REMEMBERED)

    def trust(self, issuers: Mapping[str, Issuer]) -> None:
        if issuers is not self._issuers:
            sources = map(KeySource.of, issuers.values())
            self._signers = {source: self._signers.get(source) or SigningKeys(source) for source in sources}
            self._issuers = issuers
            self._verified.clear()

    def renew_keys(self) -> None:
        for signer in self._signers.values():
            signer.renew_if_due()

    def close(self) -> None:
        for signer in self._signers.values():
            signer.close()

    def check(self, token: bytes, digest: str, *, is_from_iap: bool, may_have_expired: bool) -> Verified:
        """Raises a Refusal, which never quotes the token."""
        verified = self._verified.get((digest, is_from_iap))
        if verified is None or verified.keys is not verified.signer.keys:
            verified = self._verified[digest, is_from_iap] = self._verify(token, is_from_iap=is_from_iap)
        if verified.expires + SKEW_SECONDS <= time.time() and not may_have_expired:
            raise unauthorized("This token has expired.", caller=verified.caller)
        return verified

    def _verify(self, token: bytes, *, is_from_iap: bool) -> Verified:
        if len(token) > MAX_TOKEN_BYTES:
            raise unauthorized("This token is too long.")
        if token.endswith(b".SIGNATURE_REMOVED_BY_GOOGLE"):
            raise unauthorized("Cloud Run removed this token's signature. Send the token as x-api-key too.")
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise unauthorized("This token cannot be read as a JWT.") from None
        refusals = []
        for issuer in self._issuers.values():  # Several may have one `iss`, each with its own audience.
            if unverified["payload"].get("iss") in issuer.names and is_from_iap == (issuer.preset == "iap"):
                try:
                    return self._verify_for(issuer, token, unverified["header"].get("kid"))
                except Refusal as refusal:
                    refusals.append(refusal)
        refusals.append(unauthorized("This token's issuer is not one that the gateway trusts."))
        raise next((each for each in refusals if each.catch_up), refusals[0])

    def _verify_for(self, issuer: Issuer, token: bytes, kid: object) -> Verified:
        signer = self._signers[KeySource.of(issuer)]
        if (key := signer.find(kid)) is None:
            if signer.is_unreachable:
                message = "This token cannot be checked, as its issuer's keys cannot be read."
                raise undecided(message, "issuer_unavailable", signer.refetch)
            refusal = unauthorized("This token is not signed by one of its issuer's keys.", catch_up=signer.refetch)
            if seconds := signer.seconds_until_refetch:
                message = "This token's key is not known yet. The gateway will soon ask its issuer again."
                refusal.meanwhile = undecided(message, "issuer_unavailable", None, math.ceil(seconds))
            raise refusal
        try:
            claims: dict[str, Any] = jwt.decode(
                token,
                key,
                [key.algorithm_name],
                # `check` compares `exp` with the clock, at each use.
                {"require": ["exp", "aud"], "verify_exp": False, "enforce_minimum_key_length": True},
                audience=issuer.audience,
                leeway=SKEW_SECONDS,
            )
        except (jwt.PyJWTError, TypeError) as error:
            problem = _PROBLEMS.get(type(error), "This token's signature or claims are not valid.")
            # An issuer may put a new key under an old `kid`, or use none.
            is_by_other_key = isinstance(error, jwt.InvalidSignatureError)
            raise unauthorized(problem, catch_up=signer.refetch if is_by_other_key else None) from None
        if type(claims["exp"]) not in (int, float) or not -math.inf < claims["exp"] < math.inf:
            raise unauthorized("This token's `exp` claim is not a time.")
        principal = Principal.of(issuer, claims)
        return Verified(match(issuer, principal), principal, claims["exp"], signer, signer.keys)
