"""Puts uploaded files into a request for a model, which cannot read them where they are."""

import base64
from dataclasses import dataclass

from adapters.core import ApiError, invalid
from adapters.core.conversation import Media
from adapters.core.media_types import UNKNOWN
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.files import File, Files
from gateway.guard.load import Load
from gateway.settings.media import MediaSettings

_PARALLEL_LOOKUPS = 16
_UNREAD = base64.b64encode(b"(not read)").decode()
"""Text, so that it passes for a file of any type."""


@dataclass
class Inliner:
    files: Files
    settings: MediaSettings
    load: Load
    context: RequestContext

    async def inline(self, wanted: list[Media]) -> int:
        """Replace each one's file id with its data. Gives their size, in which a file counts each time it appears."""
        ids = [media.file_id or "" for media in wanted]
        first_uses = dict(zip(ids[::-1], [media.param for media in wanted[::-1]], strict=True))
        found = await parallel.each(lambda use: self._find(*use), [*first_uses.items()], _PARALLEL_LOOKUPS)
        files = {file.id: file for file in found}
        if (size := sum([files[each].blob.size for each in ids])) > (most := self.settings.max_total_bytes):
            message = f"The request's files have {size} bytes; the limit is {most} (media.max_total_bytes)."
            raise invalid(message, code="file_too_large")
        self.load.hold(self.context, size * 4 // 3)
        contents = {file.id: await self._read(file) for file in found}
        for media, file_id in zip(wanted, ids, strict=True):
            _fill(media, files[file_id], contents[file_id])
        return size

    async def rehearse(self, media: Media, usual_type: str) -> None:
        """For a dry run, which may be a command's, with no view of the server's store."""
        note = f"The gateway would read {media.param} from the key's files, and send its data and real type."
        try:
            _fill(media, await self._find(media.file_id or "", media.param), _UNREAD)
            self.context.notes.append(f"{note} It has not been read.")
        except ApiError as error:
            if error.code == "file_too_large":
                raise
            self.context.notes.append(f"{note} It was not found here, and a request is refused without it.")
            media.mime_type, media.data, media.file_id = media.mime_type or usual_type, _UNREAD, None

    async def _find(self, file_id: str, param: str) -> File:
        try:
            file = await self.files.get(self.context.caller.name, file_id, param)
        except ApiError as error:
            if error.status != 404:  # Which clients would take to be about the model.
                raise
            advice = "A conversation that names it, even in an earlier turn, cannot go on without it."
            raise invalid(f"{error.message} {advice}", param, "file_not_found") from None
        if file.blob.size > (most := self.settings.max_file_bytes):
            message = f"{file.id} has {file.blob.size} bytes; a model is sent at most {most} (media.max_file_bytes)."
            raise invalid(message, param, "file_too_large")
        return file

    async def _read(self, file: File) -> str:
        encoded, rest = [], b""
        async for piece in self.files.blobs.read(file.blob):
            data = rest + piece
            whole = len(data) - len(data) % 3
            encoded.append(base64.b64encode(data[:whole]).decode())
            rest = data[whole:]
        await self.load.take_turn(self.context)
        return "".join([*encoded, base64.b64encode(rest).decode()])


def _fill(media: Media, file: File, data: str) -> None:
    media.mime_type = file.mime_type or media.mime_type or UNKNOWN
    media.name, media.data, media.file_id = media.name or file.filename, data, None
