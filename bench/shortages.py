"""The cases that `bench.capacity` runs, and their targets."""

from dataclasses import dataclass, field

from bench.replies import Json
from bench.traffic import LOCATIONS

MODEL, EMBEDDER = "gemini-3.8-flash", "gemini-embedding-2"
"""The embedder takes one input a call."""


@dataclass(frozen=True)
class Load:
    """One caller's requests to one replica: `count` at once, `rate` a second, or `keep_open` at all times."""

    count: int = 0
    rate: float = 0
    keep_open: int = 0
    seconds: float = 0
    caller: str = "caller"
    weight: int = 1
    replica: int = 0
    tokens: tuple[int, ...] = (10,)
    """Each request's size is drawn from these."""
    stream: bool = False
    inputs: int = 0
    """With any, it is a request for embeddings."""
    judged: bool = True
    """Whether it counts towards the share served and the latency."""


@dataclass(frozen=True)
class Targets:
    served: float | None = None
    times_ideal: float | None = None
    calls: float | None = None
    p90: float | None = None
    p99: float | None = None
    split_within: float | None = None
    """How far a caller's share may be from what its weight is due."""
    status: int | None = None
    """What every client must be told."""


ABSORBED = Targets(served=0.995, times_ideal=1.3, calls=3)


@dataclass(frozen=True)
class Case:
    loads: list[Load]
    capacity: dict[str, float] = field(default_factory=dict)
    """A second, by location. Empty: no limit."""
    unit: str = "requests"
    change: tuple[float, float] = (0, 1)
    """After this many seconds, the capacity is multiplied by this."""
    faults: list[Json] = field(default_factory=list)
    reply_seconds: float = 0.3
    settings: Json = field(default_factory=dict)
    targets: Targets = ABSORBED
    peers: bool = False
    litellm_pause: int = 0
    """Its `retry_after`, chosen for the case."""

    def rate(self, at: float) -> float:
        after, factor = self.change
        return sum(self.capacity.values()) * (factor if at >= after else 1)

    def supply(self, until: float) -> float:
        """All that could be admitted by then. The buckets hold one second's worth, and start full."""
        after = self.change[0]
        return self.rate(0) * (1 + min(until, after)) + self.rate(after) * max(until - after, 0)


def _outage(status: int) -> Case:
    return Case(
        [Load(rate=60, seconds=15)],
        faults=[{"status": status}],
        settings={"locations": LOCATIONS, "retries": {"deadline_seconds": 15}},
        targets=Targets(calls=1.6, status=status),
    )


REFUSED_AT_RANDOM = {"status": 429, "probability": 0.3}

CASES = {
    "burst": Case([Load(count=450)], {"global": 25}, peers=True, litellm_pause=5),
    "noisy-neighbour": Case(
        [Load(keep_open=120, seconds=25, caller="noisy", judged=False), Load(rate=2, seconds=25, caller="quiet")],
        {"global": 25},
        targets=Targets(served=1, p90=0.9),
        peers=True,
    ),
    "embeddings": Case(
        [Load(count=1, inputs=1000)], {"global": 60}, targets=Targets(served=1, times_ideal=1.3), peers=True
    ),
    "random-refusals": Case(
        [Load(rate=60, seconds=25)], faults=[REFUSED_AT_RANDOM], targets=Targets(served=0.998, p99=3), peers=True
    ),
    "hanging": Case(
        [Load(rate=12, seconds=40, stream=True)],  # Any faster, and LiteLLM would be short of CPU.
        faults=[{"stall": 12, "probability": 0.03}],
        settings={"models": {MODEL: {"hedge": True}}},
        targets=Targets(served=0.995, calls=1.1, p99=1.5),
        peers=True,
    ),
    "tokens": Case(
        [Load(rate=60, seconds=10, tokens=(100,) * 14 + (2000,) * 5 + (20_000,))], {"global": 50_000}, unit="tokens"
    ),
    # In these two the queue stays well within the default deadline, even at the lower rate.
    "rising": Case([Load(rate=70, seconds=18)], {"global": 6}, change=(6, 10)),
    "falling": Case([Load(rate=70, seconds=7)], {"global": 50}, change=(6, 0.1)),
    "slow-replies": Case([Load(rate=40, seconds=15)], {"global": 25}, reply_seconds=20),
    "random-and-short": Case([Load(rate=50, seconds=10)], {"global": 25}, faults=[REFUSED_AT_RANDOM]),
    "replicas": Case([Load(rate=20, seconds=12, replica=number) for number in range(3)], {"global": 30}),
    "regions": Case([Load(rate=80, seconds=10)], {"us": 8, "eu": 32}, settings={"locations": ["us", "eu"]}),
    "weights": Case(
        [Load(rate=35, seconds=10, caller="heavy", weight=3), Load(rate=35, seconds=10, caller="light")],
        {"global": 30},
        targets=Targets(served=0.995, times_ideal=1.3, calls=3, split_within=0.07),
    ),
    "outage-429": _outage(429),
    "outage-503": _outage(503),
}
