"""When to try again, and where."""

import random
import time

from adapters.core import BAD_OUTPUT, ApiError
from adapters.providers.upstream_errors import SET_UP_FAILURES
from gateway.settings.routing import Retries
from gateway.vertex.targets import FAILURES_TO_COOL, Target

BURST = 50
TRICKLE_PER_SECOND = 0.2
MAX_BACKOFF = 8


class RetryBudget:
    """Requests earn retries, so an outage is not amplified. A trickle keeps a lone client from starving."""

    __slots__ = ("_balance", "_updated")

    def __init__(self) -> None:
        self._balance: float = BURST
        self._updated = time.monotonic()

    def earn(self, amount: float, now: float) -> None:
        self._balance = min(BURST, self._balance + amount + (now - self._updated) * TRICKLE_PER_SECOND)
        self._updated = now

    def spend(self) -> bool:
        if self._balance < 1:
            return False
        self._balance -= 1
        return True


class Failover:
    """One call's way through its targets: each in turn, then round again after a pause."""

    __slots__ = ("_budget", "_deadline", "_failed", "_policy", "_ready_at", "_targets", "failure", "target")

    def __init__(self, targets: list[Target], policy: Retries, budget: RetryBudget) -> None:
        now = time.monotonic()
        self._targets = targets
        self._policy = policy
        self._budget = budget
        self._deadline = now + policy.deadline_seconds
        self._failed = 0
        self.failure: ApiError | None = None
        """What to tell the client: a spare target's lack of access must not hide why the first one failed."""
        self._ready_at: dict[Target, float] = {}
        budget.earn(policy.budget, now)
        self._choose(now)

    def fail(self, error: ApiError, *, may_repeat: bool, is_fallback: bool) -> float | None:
        """Move on to the next attempt and give the pause before it, or None if there is to be none."""
        now, failed = time.monotonic(), self.target
        is_misconfigured = error.code in SET_UP_FAILURES
        if is_misconfigured or (error.retryable and error.code != BAD_OUTPUT) or error.status == 504:
            self._blame(failed, now)
        # This will not pass with time, but another target may have the access, the model or the room.
        misplaced = is_misconfigured or error.status in (403, 404) or (is_fallback and error.status in (400, 413))
        if not (misplaced and may_repeat and self.failure):
            self.failure = error
        self._failed += 1
        if not may_repeat or not (misplaced or error.retryable) or self._failed >= self._policy.attempts:
            return None
        if misplaced:
            return self.skip()
        backoff = min(self._policy.backoff_seconds * 2 ** (self._failed - 1), MAX_BACKOFF)
        self._ready_at[failed] = now + (error.retry_after or 0) + backoff * random.uniform(0.5, 1)
        pause = self._next(now)
        return pause if pause is not None and self._budget.spend() else None

    def postpone(self, seconds: float) -> None:
        """Time that was spent waiting for the gateway's own reasons is not taken from that for retries."""
        self._deadline += seconds

    def skip(self) -> float | None:
        """Give up on this target, and move on as `fail` does."""
        self._targets.remove(self.target)
        return self._next(time.monotonic()) if self._targets else None

    def _next(self, now: float) -> float | None:
        pause = self._choose(now)
        return pause if pause <= self._policy.max_wait_seconds and now + pause <= self._deadline else None

    def _choose(self, now: float) -> float:
        usable = [target for target in self._targets if target.cool_until <= now] or self._targets
        self.target = min(usable, key=lambda target: self._ready_at.get(target, 0)) if self._ready_at else usable[0]
        if 0 < self.target.cool_until <= now:  # This is its probe. Other requests keep away until it has passed.
            self.target.cool(now, self._policy.cool_down_seconds)
        return max(self._ready_at.get(self.target, 0) - now, 0)

    def _blame(self, failed: Target, now: float) -> None:
        failed.failures += 1
        is_last = all(other is failed or other.cool_until for other in self._targets)
        if failed.failures >= FAILURES_TO_COOL and not is_last:
            failed.cool(now, self._policy.cool_down_seconds)
