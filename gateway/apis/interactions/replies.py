"""Interactions as clients see them: with the gateway's ids, and with every failure called one."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from adapters.core import DONE, ApiError, Json, bad_reply, dumps, frame
from adapters.interactions import protocol as interactions
from adapters.interactions.blobs import around_blobs
from gateway.apis.interactions import calls
from gateway.apis.interactions.calls import Reading
from gateway.apis.interactions.records import TaskRecord
from gateway.apis.interactions.service import Tasks
from gateway.http import Download, JsonBytes, Request, Response, json_response

KEPT_BYTES = 4 << 20
"""A reply holds this much media in memory. Any more is fetched a second time, and passed straight on."""


def present(record: TaskRecord, reading: Reading | None) -> Json:
    if reading is None:
        interaction = {"id": record.id, "object": "interaction", "status": record.status}
        failure = record.error
    else:
        interaction, failure = reading.interaction, record.error or reading.find_failure(record)
        _rename(interaction, record)
    if failure:
        interactions.mark_failed(interaction, failure)
    return interaction


def present_whole(record: TaskRecord, interaction: Json) -> Json:
    """For an interaction that still holds its media."""
    _rename(interaction, record)
    if failure := interactions.find_failure(interaction, expects_video=bool(record.video_tokens)):
        interactions.mark_failed(interaction, failure)
    return interaction


def with_blobs(
    tasks: Tasks,
    request: Request,
    record: TaskRecord,
    reading: Reading | None,
    document: Json,
    query: dict[str, str] | None = None,
) -> Response:
    """A document that holds the reading's interaction, with its media put back."""
    if reading is None:
        return json_response(document)
    texts, numbers = around_blobs(dumps(document))
    length = sum(map(len, texts)) + sum(reading.blobs[number].length for number in numbers)
    before: dict[int, bytes] = {}  # For each blob that was not kept, the bytes since the last such blob.
    run = [texts[0]]
    for number, text in zip(numbers, texts[1:], strict=True):
        if (pieces := reading.blobs[number].pieces) is None:
            before[number], run = b"".join(run), [text]
        else:
            run += [*pieces, text]
    if not before:
        return JsonBytes(b"".join(run))

    async def spliced() -> AsyncGenerator[bytes]:
        missing = {number: reading.blobs[number].length for number in before}
        call = calls.FetchBlobs(record, tasks.throttle, set(before), query)
        async with aclosing(tasks.run(request, record, call)) as fetched:
            async for number, piece in fetched:
                missing[number] -= len(piece)
                if missing[number] < 0:
                    break
                yield before.pop(number, b"") + piece
        if any(missing.values()):
            raise bad_reply("The interaction changed at Vertex AI while it was being read.")
        yield b"".join(run)

    return Download(spliced(), {"content-length": str(length)})


async def resumed(
    tasks: Tasks, request: Request, record: TaskRecord, query: dict[str, str], on_sent: Callable[[], None] | None = None
) -> AsyncGenerator[bytes]:
    """The events of an interaction that exists."""
    call = calls.Resume(record, query)
    async with aclosing(tasks.run(request, record, call)) as events:
        async for event, progress in events:
            if (record.is_running or record.lacks_reason) and event.get("event_type") in interactions.CLOSING_EVENTS:
                with suppress(ApiError):  # The poller will try again.
                    record, _ = await tasks.look(tasks.context_for(record.caller), record)
            yield event_frames(event, record, progress, is_whole="last_event_id" not in query)
            if on_sent:
                on_sent()
    yield DONE


def event_frames(event: Json, record: TaskRecord, progress: interactions.Progress, *, is_whole: bool) -> bytes:
    kind, frames = event.get("event_type"), b""
    if record.is_task and "interaction_id" in event:
        event["interaction_id"] = record.id
    if isinstance(interaction := event.get("interaction"), dict):
        _rename(interaction, record)
        if kind in interactions.CLOSING_EVENTS:
            expects_video = is_whole and bool(record.video_tokens) and not record.video
            if failure := record.error or interactions.find_failure(progress.interaction, expects_video=expects_video):
                interactions.mark_failed(interaction, failure)
                if not progress.has_error:
                    frames = interactions.error_frame(ApiError(424, failure["message"], failure["code"]))
    return frames + frame(event, kind if isinstance(kind, str) and re.fullmatch(r"[\w.]+", kind) else None)


def _rename(interaction: Json, record: TaskRecord) -> None:
    if record.is_task:
        interaction["id"] = record.id
    if record.previous and "previous_interaction_id" in interaction:
        interaction["previous_interaction_id"] = record.previous
