"""What the routes take and give. Anthropic's clients share them with OpenAI's, and have a shape of their own."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Required

from pydantic import Field, model_validator
from typing_extensions import TypedDict

from adapters.core import Json
from adapters.core.media_types import UNKNOWN
from gateway.files import File
from gateway.files.records import FILE_ID
from gateway.http.query import TypedQuery

MOST_LISTED = 10_000
Lifetime = Annotated[int, Field(ge=3600, le=10**10)]
FileId = Annotated[str, Field(pattern=f"^{FILE_ID}$")]


class ExpiresAfter(TypedDict, total=False):
    anchor: Literal["created_at"]
    seconds: Required[Lifetime]


class UploadFields(TypedDict, total=False):
    purpose: Literal["batch", "user_data", "vision", "assistants", "fine-tune"]
    expires_after: ExpiresAfter
    expires_in_seconds: Lifetime
    """Anthropic's spelling."""


class UploadForm(UploadFields):
    file: bytes


class FilesQuery(TypedQuery):
    limit: int = Field(MOST_LISTED, ge=1, le=MOST_LISTED)
    order: Literal["asc", "desc"] = "desc"
    purpose: str | None = None
    after: FileId | None = None
    after_id: FileId | None = None
    page: FileId | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_versions(cls, given: Json) -> Json:
        """Anthropic's and Azure's clients add these to every URL."""
        return {name: value for name, value in given.items() if name not in ("beta", "api-version")}


class FileObject(TypedDict):
    id: str
    object: Literal["file"]
    bytes: int
    created_at: int
    expires_at: int
    filename: str
    purpose: str
    status: Literal["processed"]


def for_openai(file: File) -> FileObject:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.blob.size,
        "created_at": int(file.created_at),
        "expires_at": int(file.created_at) + round(file.expires_at - file.created_at),
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
    }


def for_anthropic(file: File) -> Json:
    return {
        "id": file.id,
        "type": "file",
        "size_bytes": file.blob.size,
        "created_at": datetime.fromtimestamp(file.created_at, UTC).isoformat(),
        "expires_at": datetime.fromtimestamp(file.expires_at, UTC).isoformat(),
        "filename": file.filename,
        "mime_type": file.mime_type or UNKNOWN,
        "downloadable": True,
    }
