"""OpenAI's Files API, and Anthropic's on the same paths."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from fastapi import Query

from adapters.core.media_types import UNKNOWN
from adapters.fronts.dialects import ANTHROPIC
from gateway.apis.files.shapes import FileObject, FilesQuery, UploadForm, for_anthropic, for_openai
from gateway.apis.files.upload import UploadReader
from gateway.concurrency.queues import CallerQueues
from gateway.files import File, Files
from gateway.files.blobs import WORKING_BYTES
from gateway.http import Current, Download, Endpoint, Request, Response, json_response
from gateway.http.shapes import Deleted, Page

_ALL, _ONE = "/v1/files", "/v1/files/{file_id}"
_NEVER_A_PAGE = {
    "content-type": UNKNOWN,
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "cache-control": "no-store",
}


@dataclass
class FilesApi:
    files: Files
    _lists: CallerQueues = field(default_factory=CallerQueues)

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint(
                "POST",
                _ALL,
                self.upload,
                "files.create",
                FileObject,
                body=UploadForm,
                takes_form=True,
                takes_json=False,
            ),
            Endpoint("GET", _ALL, self.list_files, "files.list", Page[FileObject]),
            Endpoint("GET", _ONE, self.get_file, "files.get", FileObject),
            Endpoint("GET", f"{_ONE}/content", self.get_content, "files.content", also_sends=(UNKNOWN,)),
            Endpoint("DELETE", _ONE, self.delete_file, "files.delete", Deleted),
        ]

    async def upload(self, request: Current) -> Response:
        """Upload a file, for a batch or to name by its id in a request. It must come as a form."""
        reader = UploadReader(request, self.files.settings, "user_data" if _adopt_anthropic(request) else None)
        async with aclosing(reader.content()) as content:
            file = await self.files.upload(request.caller.name, content, reader.least_size(), reader.describe)
        return json_response(_shape_for(request)(file))

    async def list_files(self, request: Current, query: Annotated[FilesQuery, Query()]) -> Response:
        """List this key's files, newest first."""
        shape, after = _shape_for(request), query.after or query.after_id or query.page
        request.watch()
        async with self._lists.turn(request.caller.name):
            files, has_more = await self.files.page(
                request.caller.name, query.limit, after=after, purpose=query.purpose, newest_first=query.order == "desc"
            )
        await request.load.take_turn(request)
        first, last = (files[0].id, files[-1].id) if files else (None, None)
        page = {
            "object": "list",
            "data": [*map(shape, files)],
            "has_more": has_more,
            "first_id": first,
            "last_id": last,
        }
        return json_response(page | {"next_page": last if has_more else None} if shape is for_anthropic else page)

    async def get_file(self, request: Current, file_id: str) -> Response:
        """Describe a file."""
        shape = _shape_for(request)
        return json_response(shape(await self.files.get(request.caller.name, file_id, "file_id")))

    async def get_content(self, request: Current, file_id: str) -> Response:
        """Download a file."""
        _adopt_anthropic(request)
        file = await self.files.get(request.caller.name, file_id, "file_id")
        request.load.hold(request, min(2 * file.blob.size, WORKING_BYTES))
        request.watch()
        own = {
            "content-length": str(file.blob.size),
            "content-disposition": f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}",
        }
        return Download(self.files.blobs.read(file.blob), _NEVER_A_PAGE | own)

    async def delete_file(self, request: Current, file_id: str) -> Response:
        """Delete a file, for good."""
        outcome = {"type": "file_deleted"} if _adopt_anthropic(request) else {"object": "file", "deleted": True}
        await self.files.delete(request.caller.name, file_id)
        return json_response({"id": file_id, **outcome})


def _adopt_anthropic(request: Request) -> bool:
    """Whether the client is Anthropic's. If so, its errors are worded as it expects."""
    if request.header("anthropic-version"):
        request.dialect = ANTHROPIC
    return request.dialect is ANTHROPIC


def _shape_for(request: Request) -> Callable[[File], object]:
    return for_anthropic if _adopt_anthropic(request) else for_openai
