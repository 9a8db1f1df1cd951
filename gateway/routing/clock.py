"""The day by which the catalogue lists and retires models."""

from datetime import UTC, datetime


def today() -> str:
    """YYYY-MM-DD, in UTC."""
    return datetime.now(UTC).date().isoformat()
