"""The console and the API reference: static files, which call only the public routes."""

import asyncio
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from starlette.responses import RedirectResponse, Response

from adapters.core import ApiError, Json
from gateway.http import Current, Endpoint, json_response

TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data: blob:; "
    "media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}


class ConsoleApi:
    def __init__(self) -> None:
        self._document: asyncio.Future[Json] | None = None

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/ui", console, "console", open=True),
            Endpoint("GET", "/docs", reference, "docs", open=True),
            Endpoint("GET", "/openapi.json", self.document, "docs", open=True),
            _redirect("/", "ui"),
            _redirect("/ui/", "../ui"),
            _redirect("/docs/", "../docs"),
            Endpoint("GET", "/ui/{name:path}", asset, "console", open=True, probe=True),
        ]

    async def document(self, request: Current) -> Response:
        # It takes a quarter of a second to make, for which the event loop would hold up every stream.
        self._document = self._document or asyncio.create_task(asyncio.to_thread(request.scope["app"].openapi))
        return json_response(await asyncio.shield(self._document))


async def console() -> Response:
    return _file("console.html")


async def reference() -> Response:
    return _file("reference.html")


async def asset(name: str) -> Response:
    if name not in _files() or name.endswith(".html"):
        raise ApiError(404, "The console has no such file. It is at /ui.", "unknown_route")
    return _file(name)


def _redirect(path: str, location: str) -> Endpoint:
    """Locations, like the pages' links, are relative, so that a proxy may serve the gateway under a prefix."""

    async def redirect() -> Response:
        return RedirectResponse(location)

    return Endpoint("GET", path, redirect, "console", open=True)


def _file(name: str) -> Response:
    return Response(_files()[name], 200, HEADERS, f"{TYPES[name.rpartition('.')[2]]}; charset=utf-8")


@cache
def _files() -> dict[str, bytes]:
    return dict(_walk(files("gateway").joinpath("console"), ""))


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif entry.name.rpartition(".")[2] in TYPES:
            yield prefix + entry.name, entry.read_bytes()
