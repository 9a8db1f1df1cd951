"""What `bench.routes` sends."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

from bench import calls
from bench.calls import AGENT_TOOLS, AGENT_TURNS, MODELS, History
from bench.lab import LIMITED_KEY, Server
from bench.load import Call
from bench.replies import Shape
from bench.upstream import Upstream

FRONTS = ["chat", "responses", "messages", "native"]
SIZES = {"small": 0, "usual": 1, "large": 10}
"""In agent requests of 200 KB."""
EMBEDDERS = {"predict": "text-embedding-005", "embedContent": "gemini-embedding-2"}
INPUTS = {"small": 1, "usual": 20, "large": 200, "2048": 2048}

Store = Literal["sqlite", "redis"]


@dataclass(frozen=True)
class Scenario:
    front: str = "chat"
    provider: str = "gemini"
    """For embeddings, the upstream verb."""
    stream: bool = False
    size: int = 0
    """For embeddings, the number of inputs."""
    encoding: str = "base64"
    image_mb: int = 0
    shape: Shape = field(default_factory=Shape)
    connections: int = 16
    limited: Store | None = None
    """The store, for a key with every limit."""
    only_budget: bool = False
    stored: bool = False
    """Whether a response is stored, as it is by default."""
    alone: bool = False
    """It gets servers of its own, so that their peak memory is its doing."""
    ramp: float = 0
    """Seconds over which the connections begin. Such a scenario runs once, with no warm-up."""

    @property
    def signatures(self) -> int:
        """How many must reach the upstream."""
        return 0 if self.front == "embeddings" or self.provider == "open" else self.size * AGENT_TURNS

    async def calls(self, gateway: Server, upstream: Upstream) -> tuple[Call, Call]:
        """For the gateway and for the relay."""
        if self.front == "embeddings":
            asked = (EMBEDDERS[self.provider], self.provider, self.size, self.encoding)
            return calls.embedding_call(*asked, relayed=False), calls.embedding_call(*asked, relayed=True)
        ids = await calls.mint(gateway, upstream, self.provider, self.size * AGENT_TURNS)
        history = History(self.size * AGENT_TOOLS, ids, self.image_mb)
        ours = calls.call(self.front, self.provider, history, stream=self.stream)
        if self.stored:
            ours = Call(ours.path, ours.body | {"store": True}, ours.expected)
        if self.limited:
            ours.headers["authorization"] = f"Bearer {LIMITED_KEY}"
        return ours, calls.call(self.front, self.provider, history, stream=self.stream, relayed=True)


def _scenarios() -> dict[str, Scenario]:
    every = {}
    for front, provider, mode, size in product(FRONTS, MODELS, ("plain", "stream"), SIZES):
        connections = 2 if size == "large" else 16
        scenario = Scenario(front, provider, mode == "stream", SIZES[size], connections=connections)
        every[f"{front}/{provider}/{mode}/{size}"] = scenario
    for verb, encoding, size in product(EMBEDDERS, ("base64", "float"), INPUTS):
        count = INPUTS[size]
        scenario = Scenario("embeddings", verb, size=count, encoding=encoding, connections=16 if count < 100 else 1)
        every[f"embeddings/{verb}/{encoding}/{size}"] = scenario
    for front, provider in product(FRONTS, MODELS):
        # Few enough events a second that each is read before the next is sent.
        every[f"events/{front}/{provider}"] = Scenario(front, provider, True, shape=Shape(200, 0.005), connections=4)
    for provider in MODELS:
        every[f"tool-call/{provider}"] = Scenario(provider=provider, size=1, shape=Shape(call=True))
    for provider, megabytes in (("gemini", 20), ("claude", 10)):
        every[f"image/{provider}"] = Scenario(provider=provider, image_mb=megabytes, connections=1, alone=True)
    for size in ("small", "usual"):
        every[f"stored/{size}"] = Scenario("responses", size=SIZES[size], stored=True, alone=True)
    every["limits/sqlite"] = Scenario(limited="sqlite", alone=True)
    every["limits/redis"] = Scenario(limited="redis", alone=True)
    for store in ("sqlite", "redis"):
        every[f"budget/{store}"] = Scenario(limited=store, only_budget=True, alone=True)
    agent = every["messages/claude/stream/usual"]
    every["budget/agent"] = replace(agent, limited="sqlite", only_budget=True, alone=True)
    every["slow-replies"] = Scenario(shape=Shape(delay=0.5), connections=500, alone=True)
    every["open-streams"] = Scenario(stream=True, shape=Shape(20, 1), connections=2000, alone=True, ramp=6)
    return every


SCENARIOS = _scenarios()
