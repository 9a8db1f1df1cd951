"""What the store holds of each interaction: never its input or its output."""

import hashlib
import time
from dataclasses import dataclass, field, replace

import orjson
from cachetools import LRUCache

from adapters.core import ApiError, Json, invalid
from adapters.interactions.protocol import GLOBAL, SETTLED
from gateway.apis.interactions.redaction import OUTCOME_UNKNOWN, redact_error, redact_video
from gateway.billing.subjects import Payer
from gateway.jobs import Listing, Schedule, new_id
from gateway.settings.tasks import TaskSettings
from gateway.store import Delete, Get, Operation, Put, Store
from gateway.vertex import Target

FORMAT = 1
DAY = 86400
TOMBSTONE_SECONDS = 30 * DAY
"""How long an expired task stays, to say so."""
MAX_ID_LENGTH = 1024
"""Ids become keys of the store and parts of Vertex's URLs, which are cached."""
DUE = "tasks-due"
"""The index of the running tasks, by when each is next to be looked at."""

_IN = "/locations/"
_KNOWN_REASONS = 1024
_MAX_REASON = 4000


@dataclass(frozen=True, slots=True)
class TaskRecord:
    """An interaction and its owner. A task has an id of the gateway's; any other keeps Vertex's."""

    id: str
    caller: str
    name: str
    """The model, alias or agent that was asked for."""
    model: str
    label: str
    project: str
    """From `project_field`. Read it with `home`."""
    created_at: float
    expires_at: float
    is_agent: bool = False
    is_task: bool = False
    previous: str | None = None
    video_tokens: int = 0
    """An estimate. It is zero unless a video is expected."""
    reserved: float = 0
    idempotency: str | None = None
    upstream_id: str | None = None
    status: str = "queued"
    finished_at: float | None = None
    error: Json | None = None
    """Its `code` and `message`; and the HTTP `status`, if a call failed and not the interaction.

    With `withheld`, the message stands in for one that only Vertex has.
    """
    video: Json | None = None
    """Its `mime_type`, and either its `uri` or its `size` and which `blob` of the interaction it is."""
    cost: float | None = None
    _stored: bytes | None = field(default=None, repr=False)  # orjson leaves out what starts with an underscore.

    @property
    def key(self) -> str:
        return _key(self.caller, self.id)

    @property
    def stored(self) -> bytes | None:
        """As it was read or written."""
        return self._stored

    @property
    def home(self) -> tuple[str, str]:
        """Its project and location."""
        project, _, location = self.project.partition(_IN)
        return project, location or GLOBAL

    @property
    def deferred_key(self) -> str:
        """Of a mark that a running task has if it is in the deferred tier."""
        return f"deferred:{self.key}"

    @property
    def input_key(self) -> str:
        """Of an estimate of a running task's input tokens. Release 0.1.0 cannot read a record with more fields."""
        return f"input:{self.key}"

    @property
    def payer_key(self) -> str:
        """Of a task's team and end user, as they were when it was made, if it has either."""
        return f"payer:{self.key}"

    @property
    def unsent_key(self) -> str:
        """Of a mark that it has while Vertex certainly has no create of it."""
        return f"unsent:{self.key}"

    @property
    def is_running(self) -> bool:
        return self.is_task and self.status not in SETTLED

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.expires_at

    @property
    def lacks_reason(self) -> bool:
        """Whether Vertex can say more of why it failed."""
        return bool(self.error and self.error.get("withheld") and self.upstream_id) and not self.is_expired

    @property
    def was_refused(self) -> bool:
        """Whether it is certain that Vertex never began it."""
        return self.upstream_id is None and self.error is not None and self.error["code"] != OUTCOME_UNKNOWN


def project_field(target: Target, payer: Payer | None = None) -> str:
    """Release 0.1.0 leaves a task with an unknown project alone.

    It would look for any other in `global`, and charge it to its caller but not to its team or its user.
    """
    suits_old_release = target.location == GLOBAL and (payer is None or payer.is_only_caller)
    return target.project if suits_old_release else f"{target.project}{_IN}{target.location}"


def new_task_id(now: float) -> str:
    return new_id("task", now)


def checked_id(given: str, param: str | None = None) -> str:
    if len(given) > MAX_ID_LENGTH:
        raise invalid(f"'{param or 'id'}' may have at most {MAX_ID_LENGTH} characters.", param)
    return given


def expired(record: TaskRecord) -> ApiError:
    return ApiError(410, f"{record.id} has expired: Vertex AI no longer keeps it.", "task_expired")


def starting(task: TaskRecord) -> ApiError:
    message = f"{task.id} is still being sent to Vertex AI. Try again in a moment."
    return ApiError(409, message, "task_starting", retry_after=1)


def finished(task: TaskRecord) -> ApiError:
    message = f"{task.id} cannot be cancelled: it is {task.status}."
    return ApiError(409, message, "task_finished", headers={"x-should-retry": "false"})


def cancelled(task: TaskRecord) -> ApiError:
    return ApiError(400, f"{task.id} was ended before it was sent to Vertex AI.", "cancelled")


def error_of(task: TaskRecord) -> ApiError:
    assert task.error
    return ApiError(task.error.get("status", 424), task.error["message"], task.error["code"])


def idempotency_key(owner: str, given: str) -> str:
    return f"task-idempotency:{owner}:{hashlib.sha256(given.encode()).hexdigest()}"


class TaskRecords(Schedule):
    """Every key holds the caller's name, so another caller's id is simply not there."""

    def __init__(self, store: Store, settings: TaskSettings) -> None:
        outage = "Interactions cannot be kept track of while the gateway's store is down."
        super().__init__(store, DUE, settings.lease_seconds, outage)
        self._settings = settings
        self._reasons: LRUCache[tuple[str, float | None], Json] = LRUCache(_KNOWN_REASONS)

    async def read(self, key: str) -> TaskRecord | None:
        (raw,) = await self.batch(Get(key))
        return self._decode(raw) if raw else None

    async def find(self, caller: str, record_id: str) -> TaskRecord | None:
        return await self.read(_key(caller, record_id))

    async def get(self, caller: str, record_id: str, param: str | None = None, *, is_task: bool = False) -> TaskRecord:
        """With `is_task`, any other interaction is not found."""
        record = await self.find(caller, checked_id(record_id, param))
        if record and (record.is_task or not is_task):
            return record
        raise ApiError(404, f"This key has no task or interaction {record_id[:200]!r}.", "not_found", param)

    def mark_unsent(self, task: TaskRecord) -> Put:
        return Put(task.unsent_key, b"", DAY)

    async def take_unsent(self, task: TaskRecord) -> bool:
        """Whoever takes the mark may send the task, or end it as never sent."""
        return bool((await self.batch(Delete(task.unsent_key)))[0])

    async def input_tokens(self, task: TaskRecord) -> int:
        return int((await self.batch(Get(task.input_key)))[0] or 0)

    async def payer(self, task: TaskRecord) -> Payer:
        (raw,) = await self.batch(Get(task.payer_key))
        return Payer(*orjson.loads(raw)) if raw else Payer(task.caller)

    async def is_deferred(self, task: TaskRecord) -> bool:
        return (await self.batch(Get(task.deferred_key)))[0] is not None

    async def page(self, caller: str, after: str | None, limit: int) -> tuple[list[TaskRecord], bool]:
        """Tasks from the newest, and whether there are more."""
        stored, has_more = await self._listing(caller).page(limit, after or "")
        return [*map(self._decode, stored)], has_more

    def write(self, record: TaskRecord) -> tuple[TaskRecord, Put]:
        error, video = record.error and redact_error(record.error), record.video and redact_video(record.video)
        raw = b"%d %b" % (FORMAT, orjson.dumps(replace(record, error=error, video=video)))
        if record.error:
            self.with_reason(record, record.error)
        until = record.expires_at + (TOMBSTONE_SECONDS if record.is_task else 0)
        return replace(record, _stored=raw), Put(record.key, raw, max(until - time.time(), 1))

    def with_reason(self, task: TaskRecord, error: Json) -> TaskRecord:
        """This process remembers it for a while, in memory."""
        self._reasons[task.key, task.finished_at] = error | {"message": error["message"][:_MAX_REASON]}
        return replace(task, error=error)

    async def swap(self, changed: TaskRecord, *operations: Operation) -> TaskRecord:
        """Save a changed copy of a record. Raises Conflict, and does nothing, if another has changed it first."""
        saved, put = self.write(changed)
        await self.batch(put, *operations, expect={changed.key: changed._stored})
        return saved

    def enlist(self, task: TaskRecord) -> list[Operation]:
        return self._listing(task.caller).add(task.id)

    def erase(self, record: TaskRecord) -> list[Operation]:
        deletions = map(Delete, (record.key, record.payer_key))
        return [*deletions, self._listing(record.caller).remove(record.id), self.remove(record.key)]

    def _decode(self, raw: bytes) -> TaskRecord:
        version, _, fields = raw.partition(b" ")
        if int(version) != FORMAT:
            raise ApiError(503, "This task was stored by a newer version of the gateway.", "unknown_task_format")
        record = TaskRecord(**orjson.loads(fields), _stored=raw)
        known = record.error and self._reasons.get((record.key, record.finished_at))
        return replace(record, error=known) if known else record

    def _listing(self, caller: str) -> Listing:
        lifetime = self._settings.retention_days * DAY + TOMBSTONE_SECONDS
        return Listing(self, f"tasks:{caller}", _key(caller, ""), lifetime)


def _key(caller: str, record_id: str) -> str:
    return f"task:{caller}:{record_id}"
