"""Who goes next: by caller, then by end user, in proportion to weight and to the size of the calls."""

from bisect import insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Generic, TypeVar

HEAD_START = 0.001
"""One that has had nothing waiting wins a tie, or it would always come just after the room was taken."""


@dataclass(eq=False, slots=True)
class Claim:
    """One call, through all its waits."""

    caller: str
    user: str
    weight: float
    since: float
    size: int
    """In tokens."""
    is_paid: bool = False
    """Its caller has had a turn for it. A call that Vertex refuses does not cost another."""


Item = TypeVar("Item", bound=Claim)


@dataclass(slots=True)
class User(Generic[Item]):
    served: float
    """Tokens, on a scale that it shares with its rivals. A newcomer starts level with the last to go."""
    size: int = 0
    claims: list[Item] = field(default_factory=list)


@dataclass(slots=True)
class Group(Generic[Item]):
    """The calls of one caller."""

    served: float
    weight: float
    size: int = 0
    length: int = 0
    level: float = 0
    users: dict[str, User[Item]] = field(default_factory=dict)


_served, _since, _size = attrgetter("served"), attrgetter("since"), attrgetter("size")


class FairQueue(Generic[Item]):
    """Start-time fair queueing, on two levels."""

    def __init__(self) -> None:
        self.length = 0
        self._groups: dict[str, Group[Item]] = {}
        self._level = 0.0

    def add(self, claim: Item) -> None:
        group = self._groups.setdefault(claim.caller, Group(self._level - HEAD_START, claim.weight))
        user = group.users.setdefault(claim.user, User(group.level - HEAD_START))
        insort(user.claims, claim, key=_since)
        self._count(claim, 1)

    def remove(self, claim: Item) -> None:
        self._count(claim, -1)
        users = self._groups[claim.caller].users
        users[claim.user].claims.remove(claim)
        if not users[claim.user].claims:
            del users[claim.user]
        if not users:
            del self._groups[claim.caller]

    def first(self) -> Item:
        return min(min(self._groups.values(), key=_served).users.values(), key=_served).claims[0]

    def charge(self, claim: Item) -> None:
        """For the first one, before it is removed to be sent."""
        group = self._groups[claim.caller]
        user = group.users[claim.user]
        self._level, group.level = group.served, user.served
        if not claim.is_paid:
            claim.is_paid = True
            group.served += claim.size / group.weight
            user.served += claim.size

    def callers(self) -> list[str]:
        """Those with the most waiting for their weight come first."""
        return sorted(self._groups, key=lambda name: -self._groups[name].size / self._groups[name].weight)

    def has(self, caller: str) -> bool:
        return caller in self._groups

    def last(self, caller: str) -> Item:
        return max(self._groups[caller].users.values(), key=_size).claims[-1]

    def place_of_last(self, caller: str) -> float:
        """About how many calls will have gone when all of this caller's have."""
        share = self._groups[caller].size / self._groups[caller].weight
        return sum([each.length * min(share * each.weight / each.size, 1) for each in self._groups.values()])

    def _count(self, claim: Item, sign: int) -> None:
        group = self._groups[claim.caller]
        self.length += sign
        group.length += sign
        group.size += sign * claim.size
        group.users[claim.user].size += sign * claim.size
