"""How large a batch may be, and how fast it runs."""

from pydantic import PositiveInt

from gateway.settings.section import Section


class BatchSettings(Section):
    max_lines: PositiveInt = 250_000
    concurrency: PositiveInt = 512
    """The lines in flight on one worker, shared between the callers whose batches it runs."""
