"""Where callers' files are kept, and how many."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr

from gateway.settings.section import Origin, Section


def _folder_or_bucket(url: str) -> str:
    if not url or ("://" in url and not re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]+(/[\w=-][\w.=-]*)*/?", url)):
        raise ValueError("give the path of a folder, or gs://BUCKET/PREFIX")
    return url


class FileSettings(Section):
    url: Annotated[str, AfterValidator(_folder_or_bucket)] | None = None
    """Unset: a folder beside the SQLite store."""
    storage_base_url: Origin = "https://storage.googleapis.com"
    secret: Annotated[SecretStr, Field(min_length=32)] | None = None
    """Encrypts the files' keys in the store."""
    file_mb: PositiveFloat = 256
    upload_seconds: PositiveFloat = 3600
    quota_mb: PositiveFloat = 10240
    """For each caller, as is `quota_files`."""
    quota_files: PositiveInt = 10_000
    retention_days: Annotated[float, Field(gt=0, le=3650)] = 30
