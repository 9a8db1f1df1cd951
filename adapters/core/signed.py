"""What a provider needs back from one of its own turns, beyond the text and calls that clients return."""

import base64
import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired

from pydantic import FailFast, TypeAdapter
from typing_extensions import TypedDict

from adapters.core.jsonio import Json, dumps, loads
from adapters.core.parsing import Embedded

Family = Literal["gemini", "claude", "open"]

FOREIGN_SIGNATURE = "a signature that this model did not issue was left out"
TOKEN_PREFIX = "vgw1."
ANCHOR = re.compile(r"call_s(?:[0-9a-f]{32}|[0-9a-f]{4,31}$)")
"""The id under which a turn's record is filed, or what a client left of one. Other ids never cost a read."""


class Slot(TypedDict):
    """One part of the turn: a span of its text, a call, or a block that only the provider understands."""

    order: NotRequired[str]
    """Alone, in the first slot: what the gateway added to the prompt to get this turn."""
    length: NotRequired[int]
    call: NotRequired[str]
    native_id: NotRequired[str]
    block: NotRequired[Json]
    signature: NotRequired[str]


@dataclass(slots=True)
class SignedTurn:
    family: Family
    slots: list[Slot]

    def dump(self) -> bytes:
        return dumps([self.family, self.slots])

    @classmethod
    def load(cls, record: bytes) -> "SignedTurn":
        """Read a record that this gateway sealed."""
        return cls(*loads(record))

    def token(self) -> str:
        """The turn as a string for a dialect's opaque field, tagged so that no provider is sent it."""
        return TOKEN_PREFIX + base64.urlsafe_b64encode(self.dump()).decode()

    @classmethod
    def from_token(cls, token: str, embedded: Embedded) -> "SignedTurn | None":
        """None for a token that is damaged or is not ours."""
        if not token.startswith(TOKEN_PREFIX):
            return None
        try:
            return cls(*_RECORD.validate_python(embedded.loads(base64.urlsafe_b64decode(token[len(TOKEN_PREFIX) :]))))
        except ValueError:
            return None


_RECORD = TypeAdapter(tuple[Family, Annotated[list[Slot], FailFast()]])


def mint_call_id(*, anchor: bool) -> str:
    return ("call_s" if anchor else "call_") + secrets.token_hex(16)


def is_token(signature: Any) -> bool:
    return type(signature) is str and signature.startswith(TOKEN_PREFIX)
