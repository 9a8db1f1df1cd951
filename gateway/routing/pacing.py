"""Learns the rate of calls that a target accepts, from nothing but its refusals.

tests/vertex/test_pacing.py runs it against many kinds of shortage in simulated time. Try any new constant there.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

SLOT = 0.25
"""Seconds between two changes of the rate."""
CYCLE = 4
"""Slots. The first half of a cycle is its ebb, and the second its flow."""
EBB = 0.45
"""The rate at the ebb, as a share of the mean."""
HISTORY = 10 * CYCLE
STEADY_SLOTS = 2 * CYCLE

SHORTAGES = ((5, 0.5), (20, 0.15))
"""Pacing starts with so many refusals, and that share of the calls, in CALM_SECONDS."""
CALM_SECONDS = 2

HEADROOM = 1.1
PROBING = 1.4
"""Times the root of the accepted rate, which favours the replica that has least."""
GROWTH = 1.3
MOST_GROWTH = 2
CLEAR_GROWTH = 1.8
STEADY_ROOM = 0.85
SCARCE_ROOM = 0.6
LEAST_LUCK = 0.25
SLOWEST_RATE = 0.25
BACKLOG_SECONDS = 250
"""However little is accepted, we send enough to try the whole backlog in this time."""
SIZE_BIAS = 1.3
"""If refused calls are this much larger than accepted ones, capacity is counted in tokens."""


@dataclass(slots=True)
class Slot:
    """The calls that were sent in one stretch of time. Each counts as accepted until it is refused."""

    number: int
    sent: int = 0
    refused: int = 0
    sent_tokens: int = 0
    refused_tokens: int = 0
    backlog: int = 0
    """The most calls that waited."""

    @property
    def accepted(self) -> int:
        return self.sent - self.refused

    @property
    def is_ebb(self) -> bool:
        return self.number % CYCLE < CYCLE // 2


class Pacer:
    """It sends a little more than is accepted, which keeps Vertex busy and finds any new room.

    Vertex also refuses calls at random, and slowing down does not cure that. So the rate ebbs and flows each second.
    *Luck* is the share that is accepted at the ebb, and the rate makes up for it. *Room* is how the flow fares beside
    that: 1 if sending more does no harm. The cycle follows the wall clock, so all workers and replicas ebb together.
    """

    def __init__(self) -> None:
        self.rate: float | None = None
        """The mean, in calls a second. None until the target refuses, and again once that has passed."""
        self.accepted = 0.0
        """The rate that it has lately accepted."""
        self.is_steady = False
        """Whether that is the most that it will accept, as far as can be told."""
        self.since = 0.0
        self._usual_size = 0.0
        """Of the calls that it has lately accepted, if size matters to it."""
        self._slots = deque([Slot(0)], HISTORY)
        """Newest first."""
        self._refusals = 0
        self._refusal_seconds = 0.0
        self._waited_at = self._accepted_at = 0.0

    def rate_at(self, now: float, backlog: int) -> float | None:
        slot = self._slot(now)
        if backlog:
            slot.backlog, self._waited_at = max(slot.backlog, backlog), now
        return self.rate and self.rate * (EBB if slot.is_ebb else 2 - EBB)

    def turns(self, size: int) -> float:
        """How many a call takes. No pause would make room for one of many seconds' worth, so none is made for it."""
        turns = 0.1 + 0.9 * size / self._usual_size if self._usual_size else 1
        return turns if turns < 2 * (self.rate or 0) else 1

    def note_sent(self, now: float, size: int) -> Slot:
        slot = self._slot(now)
        slot.sent += 1
        slot.sent_tokens += size
        return slot

    def note_refused(self, now: float, size: int, slot: Slot, seconds: float) -> None:
        """Of a call that was sent in that slot, so many seconds ago."""
        slot.refused += 1
        slot.refused_tokens += size
        self._refusals += 1
        self._refusal_seconds += (min(seconds, SLOT * HISTORY / 2) - self._refusal_seconds) / min(self._refusals, 16)
        self._slot(now)
        if self.rate is None and self._is_refusing(now):
            self.since = self._waited_at = self._accepted_at = now
            self._learn(now)

    def _slot(self, now: float) -> Slot:
        slots, number = self._slots, int(now / SLOT)
        if number > slots[0].number:
            slots.appendleft(Slot(number))
            if self.rate and (now - self._waited_at < CALM_SECONDS or self._is_refusing(now)):
                self._learn(now)
            else:
                self.rate, self.is_steady = None, False
        return slots[0]

    def _is_refusing(self, now: float) -> bool:
        start = now - CALM_SECONDS - self._refusal_seconds
        recent = [slot for slot in self._slots if (slot.number + 1) * SLOT > start]
        sent, accepted = _sample(recent, math.inf)
        return any(sent - accepted >= max(refusals, share * sent) for refusals, share in SHORTAGES)

    def _learn(self, now: float) -> None:
        """From the slots whose refusals have had time to come. So it need not wait for slow replies."""
        end = now - 1.5 * self._refusal_seconds + (SLOT / 5 if self.rate else -SLOT)
        known = [slot for slot in self._slots if (slot.number + 1) * SLOT <= end and (slot.sent or slot.backlog)]
        paced = [slot for slot in known if slot.number * SLOT > self.since]
        luck = _luck(slot for slot in paced if slot.is_ebb)
        room = _room((slot for slot in paced if not slot.is_ebb), luck)
        self.accepted, self._usual_size = _accepted_rate(known, luck), _usual_size(known)
        self.is_steady = _is_level(paced) and (self.is_steady or room < STEADY_ROOM)
        if known and known[0].accepted:
            self._accepted_at = now

        # With scarce room, even the ebb was too fast, and its refusals were not down to luck.
        gain = max(min(room / SCARCE_ROOM, 1) / luck, 1)
        rate, before = HEADROOM * gain * self.accepted + PROBING * math.sqrt(self.accepted), self.rate or 0
        if backlog := max([slot.backlog for slot in islice(self._slots, CYCLE + 1)]):
            rate = max(rate, min(before * min(room / STEADY_ROOM, GROWTH), MOST_GROWTH * rate))
            if _is_clear(paced):
                rate = max(rate, before * CLEAR_GROWTH)
        else:  # The callers set the pace, and the ebb should not hold them up.
            rate = max(rate / EBB, before)
        if before:  # The refusals of a burst may not all have come.
            rate = min(rate, max(4 * before, 100))
        backoff = 1 / (now - self._accepted_at + SLOT)  # With nothing accepted, each pause is as long as all before it.
        self.rate = max(rate, backoff, SLOWEST_RATE, backlog / BACKLOG_SECONDS)


def _luck(ebbs: Iterable[Slot]) -> float:
    sent, accepted = _sample(ebbs, 20)
    unseen = max(20 - sent, 0) / 4  # A guess stands in for part of a sample that is too small.
    return max((accepted + 0.75 * unseen) / (sent + unseen), LEAST_LUCK)


def _room(flows: Iterable[Slot], luck: float) -> float:
    sent, accepted = _sample(flows, 40)
    return (accepted / luck + 0.9 * 8) / (sent + 8)  # With a guess that is worth eight calls.


def _sample(slots: Iterable[Slot], calls: float) -> tuple[int, int]:
    """How many were sent and accepted, in the first slots that hold that many."""
    sent = accepted = 0
    for slot in slots:
        sent, accepted = sent + slot.sent, accepted + slot.accepted
        if sent >= calls:
            break
    return sent, accepted


def _recent(known: list[Slot]) -> list[Slot]:
    """As many whole cycles as it takes to hold a dozen accepted calls."""
    accepted = 0
    for count, slot in enumerate(known, 1):
        if (accepted := accepted + slot.accepted) >= 12 and count % CYCLE == 0:
            return known[:count]
    return known


def _accepted_rate(known: list[Slot], luck: float) -> float:
    if not known:
        return 0
    recent, latest = _recent(known), known[0]
    rate = sum([slot.accepted for slot in recent]) / (len(recent) * SLOT)
    # A slot of mostly refusals shows the capacity by itself, which may be far less than a second ago.
    is_saturated = latest.refused >= 10 and latest.accepted < 0.4 * luck * latest.sent
    return min(rate, 1.4 * (latest.accepted + 1) / SLOT) if is_saturated else rate


def _is_clear(paced: list[Slot]) -> bool:
    """Whether a whole cycle has passed with no refusal."""
    sent, accepted = _sample(paced[:CYCLE], math.inf)
    return len(paced) >= CYCLE and sent == accepted >= 4


def _is_level(paced: list[Slot]) -> bool:
    """Whether calls have waited all along, and as many were accepted of late as before. A slow rate takes longer."""
    if len(paced) < STEADY_SLOTS:
        return False
    sample = paced[: max(len(_recent(paced)), STEADY_SLOTS)]
    later, earlier = sample[: len(sample) // 2], sample[len(sample) // 2 :]
    now, before = (sum([slot.accepted for slot in half]) for half in (later, earlier))
    is_refusing = any(slot.refused for slot in later[:CYCLE])
    return is_refusing and all(slot.backlog for slot in sample) and 0 < before / 2 <= now <= 1.5 * before + 2


def _usual_size(known: list[Slot]) -> float:
    refused_size = sum([slot.refused_tokens for slot in known]) / max(sum([slot.refused for slot in known]), 1)
    return _accepted_size(_recent(known)) if refused_size > SIZE_BIAS * _accepted_size(known) else 0


def _accepted_size(slots: list[Slot]) -> float:
    tokens = sum([slot.sent_tokens - slot.refused_tokens for slot in slots])
    return tokens / max(sum([slot.accepted for slot in slots]), 1)
