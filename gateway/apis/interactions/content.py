"""A task's video as a file, decoded on its way from Vertex to the client."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from adapters.core import ApiError, bad_reply
from adapters.interactions.blobs import Decoder
from gateway.apis.interactions import calls
from gateway.apis.interactions.records import TaskRecord
from gateway.apis.interactions.service import Tasks
from gateway.http import Download, Request, Response

_ONE_RANGE = re.compile(r"\s*bytes\s*=\s*(?:([0-9]{1,20})-([0-9]{0,20})|-([0-9]{1,20}))\s*", re.IGNORECASE)


def video_file(tasks: Tasks, request: Request, task: TaskRecord) -> Response:
    if task.is_running:
        raise ApiError(409, f"{task.id} is {task.status}, so it has no video yet.", "task_running", retry_after=2)
    if task.video is None:
        reason = f" {task.error['message']}" if task.error else ""
        raise ApiError(404, f"{task.id} has no video: its status is {task.status}.{reason}", "no_content")
    if "uri" in task.video:
        raise ApiError(404, f"Vertex AI delivered this video to {task.video['uri']}. Read it there.", "no_content")
    size, etag = task.video["size"], f'"{task.id}"'
    kind = re.fullmatch(r"video/([a-z0-9.+-]{1,40})", str(task.video["mime_type"]))
    subtype = kind[1] if kind else "mp4"
    headers = {
        "content-type": f"video/{subtype}",
        "content-disposition": f'inline; filename="{task.id}.{subtype}"',
        "x-content-type-options": "nosniff",
        "cache-control": "private, no-cache",
        "accept-ranges": "bytes",
        "etag": etag,
    }
    part = _range(request.header("range"), size) if request.header("if-range") in (None, etag) else None
    if part:
        headers["content-range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    headers["content-length"] = str(len(part or range(size)))
    return Download(_bytes(tasks, request, task, part or range(size)), headers, 206 if part else 200)


def _range(header: str | None, size: int) -> range | None:
    """None for the whole file, which HTTP allows in answer to several ranges or to a malformed one."""
    if not (match := _ONE_RANGE.fullmatch(header or "")):
        return None
    first, last, suffix = match.groups()
    if last and int(last) < int(first):
        return None
    start = max(size - int(suffix), 0) if suffix else int(first)
    if start >= size:
        message = f"The range is outside the video, which has {size} bytes."
        raise ApiError(416, message, "range_not_satisfiable", headers={"content-range": f"bytes */{size}"})
    return range(start, min(int(last) + 1, size) if last else size)


async def _bytes(tasks: Tasks, request: Request, task: TaskRecord, part: range) -> AsyncGenerator[bytes]:
    if request.scope["method"] == "HEAD":
        return
    assert task.video
    decoder, at = Decoder(task.video["size"]), 0
    call = calls.FetchBlobs(task, tasks.throttle, {task.video["blob"]})
    async with aclosing(tasks.run(request, task, call)) as pieces:
        async for _, piece in pieces:
            data = decoder.feed(piece)
            yield data[max(part.start - at, 0) : part.stop - at]
            at += len(data)
            if at >= part.stop:
                return
    raise bad_reply("Vertex AI's reply ended before the video did.", "upstream_incomplete")
