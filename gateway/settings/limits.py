"""How much one worker takes on, and how long it waits."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from gateway.settings.section import Section


class Limits(Section):
    body_mb: PositiveFloat = 64
    """Both as it is sent and once decompressed."""
    reply_mb: PositiveFloat = 128
    """A plain reply from Vertex, or one event of a stream."""
    requests_in_flight: PositiveInt = 4096
    """Any more get a 503."""
    in_flight_mb: PositiveFloat = 1024
    """The memory that those requests hold, together. The largest counts for at most half."""

    header_seconds: PositiveFloat = 30
    """A client has this long to send its headers."""
    body_idle_seconds: PositiveFloat = 30
    """A client that sends nothing of its body for this long gets a 408."""
    body_seconds: PositiveFloat = 300
    """So does one that takes this long over all of it."""
    reader_idle_seconds: PositiveFloat = 120
    """A client that takes nothing of a waiting reply for this long is disconnected."""
    upstream_idle_seconds: PositiveFloat = 600
    """Vertex may be silent for this long. Flex requests get 30 minutes at least."""
    keep_alive_seconds: PositiveFloat = 15
    budget_wait_seconds: PositiveFloat = 600
    """A call waits this long for money that its caller's other calls hold."""
    lease_seconds: PositiveFloat = 20
    """A process that has not been heard from for this long loses its concurrency slots, and soon its holds."""

    drain_delay_seconds: NonNegativeFloat = 0
    """After SIGTERM, new requests are still served for this long, while a load balancer catches up."""
    drain_seconds: NonNegativeFloat = 25
    """Then those in flight have this long to finish."""
