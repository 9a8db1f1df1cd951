"""Who goes next: by caller, then by end user, in proportion to weight and to the size of the calls."""

from bisect import insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Generic, TypeVar


@dataclass(eq=False, slots=True)
class Claim:
    """One call, through all its waits."""

    caller: str
    user: str
    weight: float
    since: float
    size: int
    """In tokens."""
    has_had_turn: bool = False
    """Then Vertex has refused it, and it goes before all that have had none."""


Item = TypeVar("Item", bound=Claim)


@dataclass(slots=True)
class User(Generic[Item]):
    due: float
    """When its first call is to go, on a clock that counts tokens. The clock stands at that of the last to go."""
    size: int = 0
    claims: list[Item] = field(default_factory=list)


@dataclass(slots=True)
class Group(Generic[Item]):
    """The calls of one caller."""

    due: float
    weight: float
    size: int = 0
    clock: float = 0
    users: dict[str, User[Item]] = field(default_factory=dict)

    def first(self) -> Item:
        return min(self.users.values(), key=_due).claims[0]


_due, _since, _size = attrgetter("due"), attrgetter("since"), attrgetter("size")


class FairQueue(Generic[Item]):
    """Self-clocked fair queueing, on two levels."""

    def __init__(self) -> None:
        self.length = 0
        self._repeats: list[Item] = []
        self._groups: dict[str, Group[Item]] = {}
        self._clock = 0.0

    def add(self, claim: Item) -> None:
        self.length += 1
        if claim.has_had_turn:
            self._repeats.append(claim)
            return
        group = self._groups.setdefault(claim.caller, Group(self._clock + claim.size / claim.weight, claim.weight))
        user = group.users.setdefault(claim.user, User(group.clock + claim.size))
        insort(user.claims, claim, key=_since)
        self._count(claim, 1)

    def remove(self, claim: Item, *, is_served: bool = False) -> None:
        self.length -= 1
        if claim.has_had_turn:
            self._repeats.remove(claim)
            return
        self._count(claim, -1)
        group = self._groups[claim.caller]
        user = group.users[claim.user]
        user.claims.remove(claim)
        if not user.claims:
            del group.users[claim.user]
        if not group.users:
            del self._groups[claim.caller]
        if is_served:
            self._clock, group.clock = group.due, user.due
            user.due += user.claims[0].size if user.claims else 0
            group.due += group.first().size / group.weight if group.users else 0

    def first(self) -> Item:
        return self._repeats[0] if self._repeats else min(self._groups.values(), key=_due).first()

    def last(self) -> Item:
        """The newest call of whoever has most waiting, for its weight."""
        if not self._groups:
            return self._repeats[-1]
        group = max(self._groups.values(), key=lambda each: each.size / each.weight)
        return max(group.users.values(), key=_size).claims[-1]

    def _count(self, claim: Item, sign: int) -> None:
        group = self._groups[claim.caller]
        group.size += sign * claim.size
        group.users[claim.user].size += sign * claim.size
