"""An upload's form. The file passes through, and the other fields may come before or after it."""

import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from adapters.core import invalid, validate
from adapters.core.media_types import type_of_bytes, type_of_name
from gateway.apis.files.shapes import UploadFields
from gateway.files.blobs import WORKING_BYTES
from gateway.files.records import Description
from gateway.http import Request
from gateway.http.body import SizeLimit, TimeLimit
from gateway.http.form import Part, as_fields, read_parts
from gateway.settings.files import FileSettings

FORM_BYTES = 64 * 1024
"""The most that a form may hold besides its file."""
MAX_FILENAME = 255
_SIGNATURE_BYTES = 16
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class UploadReader:
    def __init__(self, request: Request, settings: FileSettings, default_purpose: str | None) -> None:
        self._request, self._settings, self._default_purpose = request, settings, default_purpose
        self._limit = SizeLimit(settings.file_mb, "files.file_mb")
        self._fields: dict[Part, list[bytes]] = {}
        self._file: Part | None = None
        self._start = b""

    def least_size(self) -> int:
        """Of the file, by the body's stated length."""
        self._limit.check(size := max(int(self._request.headers.get(b"content-length", 0)) - FORM_BYTES, 0))
        return size

    async def content(self) -> AsyncGenerator[bytes]:
        request, size, fields_size = self._request, 0, 0
        allowed = TimeLimit(self._settings.upload_seconds, "files.upload_seconds")
        body = request.pieces(self._limit._replace(spare_bytes=FORM_BYTES), within=allowed)
        async with aclosing(read_parts(request.header("content-type"), body)) as parts:
            async for part, piece in parts:
                if part is self._file:
                    self._limit.check(size := size + len(piece))
                    request.load.hold(request, min(2 * size, WORKING_BYTES) - request.held)
                    self._start += piece[: _SIGNATURE_BYTES - len(self._start)]
                    yield piece
                elif part.name == "file":
                    self._begin(part)
                elif (fields_size := fields_size + (len(piece) or len(part.name))) > FORM_BYTES:
                    raise invalid("The form's fields are too large. Send the file as 'file'.", "file", "invalid_form")
                else:
                    self._fields.setdefault(part, []).append(piece)

    def describe(self) -> Description:
        fields = self._read_fields()
        purpose = fields.get("purpose", self._default_purpose)
        if not (self._file and purpose):
            missing = "purpose" if self._file else "file"
            raise invalid(f"Missing required parameter: '{missing}'.", missing, "missing_required_parameter")
        if not self._start:
            raise invalid("The file is empty.", "file")
        name = _plain_name(self._file.filename or "")
        return Description(name, purpose, time.time() + self._lifetime(fields), _real_type(name, self._start))

    def _begin(self, part: Part) -> None:
        if self._file:
            raise invalid("Upload one file at a time.", "file")
        if part.filename is None:
            raise invalid("'file' is plain text, with no filename. With curl, write -F file=@PATH.", "file")
        self._file = part
        if purposes := {each: [*pieces] for each, pieces in self._fields.items() if each.name == "purpose"}:
            validate(UploadFields, as_fields(purposes))  # Before the long part.

    def _read_fields(self) -> UploadFields:
        given = as_fields(self._fields)
        for name in sorted(given.keys() - UploadFields.__annotations__.keys()):
            self._request.adjustments[name] = "an upload has no such field"
        return validate(UploadFields, given)

    def _lifetime(self, fields: UploadFields) -> float:
        longest = self._settings.retention_days * 86400
        asked = fields["expires_after"]["seconds"] if "expires_after" in fields else fields.get("expires_in_seconds")
        if asked and asked > longest:
            name = "expires_after" if "expires_after" in fields else "expires_in_seconds"
            self._request.adjustments[name] = "files are kept for at most files.retention_days"
        return min(asked or longest, longest)


def _plain_name(filename: str) -> str:
    """With no folders, as a client may save the file under it. Its end is kept, for the extension."""
    name = _UNPRINTABLE.sub("_", re.split(r"[/\\]", filename)[-1])[-MAX_FILENAME:]
    return name if name.strip(". ") else "unnamed"


def _real_type(name: str, start: bytes) -> str | None:
    evident, named = type_of_bytes(None, start), type_of_name(name)
    is_sound_only = evident and named and evident.startswith("video/") and named.startswith("audio/")
    return named if is_sound_only else evident or named
