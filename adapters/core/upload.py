"""A file that came in a form."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Upload:
    """Its stated type is left out: clients mislabel files, so the bytes decide."""

    filename: str
    data: bytes
