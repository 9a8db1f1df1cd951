"""Files."""

from dataclasses import dataclass

from gateway.files import Files
from gateway.http import Endpoint


@dataclass
class FilesApi:
    files: Files

    def endpoints(self) -> list[Endpoint]:
        return []
