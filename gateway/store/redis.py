"""The store in Redis or Valkey, shared by replicas. Each batch is one run of a script."""

import math
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import orjson
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import DefaultParser
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ReadOnlyError, RedisError

from gateway.store import operations as ops
from gateway.store.base import FORMAT_VERSION, Batch, Conflict, Outcome, Store, StoreError, unknown_format

PREFIX = "vertex-gateway:"
FORMAT_KEY = PREFIX + "format"
VALUE, COUNTERS, INDEX = PREFIX + "v:", PREFIX + "c:", PREFIX + "i:"

# KEYS: the format's key, then one for each command, or three for DELETE.
# ARGV: the format version; the commands as JSON, each a name and its arguments, which the client writes several times
# as fast as it would separate ones; then the values to set or expect. A command has a value's place in ARGV instead.
# The reply is the commands' replies, or nil for a conflict, or the version found if it is another.
# An operation that takes several of Redis's commands is one here, as the client's work for each is the larger cost.
SCRIPT = """
local format = redis.call('GET', KEYS[1])
if not format then redis.call('SET', KEYS[1], ARGV[1]) elseif format ~= ARGV[1] then return format end
local function expire(key, milliseconds)
  if milliseconds then redis.call('PEXPIRE', key, milliseconds) else redis.call('PERSIST', key) end
end
local replies, at = {}, 1
for _, command in ipairs(cjson.decode(ARGV[2])) do
  at = at + 1
  local name, key = command[1], KEYS[at]
  if type(command[2]) == 'number' then command[2] = ARGV[command[2]] end
  if name == 'EXPECT' then
    if redis.call('GET', key) ~= (command[2] or false) then return false end
  elseif name == 'ADD' then
    redis.call('HINCRBY', key, command[2], command[3])
    expire(key, command[4])
    replies[#replies + 1] = redis.call('HGET', key, command[2]) -- As text: Lua rounds integers above 2^53.
  elseif name == 'ADDROWS' then
    for field, row in pairs(cjson.decode(command[2])) do
      local old = cjson.decode(redis.call('HGET', key, field) or '[]')
      for column, amount in ipairs(row) do row[column] = string.format('%.0f', amount + (old[column] or 0)) end
      redis.call('HSET', key, field, '[' .. table.concat(row, ',') .. ']')
    end
    expire(key, command[3])
    replies[#replies + 1] = 0
  elseif name == 'INDEX' then
    replies[#replies + 1] = redis.call('ZADD', key, command[2], command[3])
    expire(key, command[4])
  elseif name == 'DELETE' then
    replies[#replies + 1] = redis.call('UNLINK', key, KEYS[at + 1], KEYS[at + 2])
    at = at + 2
  else
    replies[#replies + 1] = redis.call(name, key, unpack(command, 2))
  end
end
return replies
"""

Step = tuple[str, list[Any], Callable[[Any], Any]]
"""A key, the script's command for it, and what makes the operation's result of the reply."""


class RedisStore(Store):
    spans_hosts = True

    def __init__(self, url: str) -> None:
        self._reads = 0
        try:
            parts = urlsplit(url)
            if not parts.hostname or not re.fullmatch(r"/?\d*", parts.path) or "@" in parts.query + parts.fragment:
                raise ValueError
            self._pool = ConnectionPool.from_url(
                url,
                retry=Retry(NoBackoff(), 0),  # A command whose reply was lost may have run.
                protocol=2,
                parser_class=self._counting_parser(),
                socket_keepalive=True,
                socket_timeout=None,  # redis-py's timeouts count the time in which the event loop is blocked.
                socket_connect_timeout=None,
            )
            self._pool.connection_class(**self._pool.connection_kwargs)  # Refuses unknown options.
        except (ValueError, TypeError, RedisError):
            # The parser's own message may quote the password.
            raise StoreError(
                "The store's URL is not of the form redis://[USER:PASSWORD@]HOST[:PORT][/NUMBER], or has an "
                "unknown option. Percent-encode any punctuation in the password"
            ) from None
        super().__init__(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
        self._client = Redis(connection_pool=self._pool)

    async def _run(self, batches: list[Batch]) -> list[Outcome]:
        plans = [[_STEPS[type(each)](each) for each in batch.operations] for batch in batches]
        async with self._client.pipeline(transaction=False) as pipeline:
            for batch, steps in zip(batches, plans, strict=True):
                pipeline.eval(SCRIPT, *_script_arguments(batch, steps))
            replies = await pipeline.execute(raise_on_error=False)
        if any(isinstance(reply, ReadOnlyError) for reply in replies):
            await self._disconnect()  # After a failover, a new connection finds the new primary.
        return [self._outcome(steps, reply) for steps, reply in zip(plans, replies, strict=True)]

    async def _disconnect(self) -> None:
        await self._pool.disconnect()

    def _progress(self) -> int:
        return self._reads

    def _counting_parser(self) -> type:
        store = self

        class CountingParser(DefaultParser):  # type: ignore[misc, valid-type]
            async def read_from_socket(self) -> None:
                await super().read_from_socket()
                store._reads += 1

        return CountingParser

    def _outcome(self, steps: list[Step], reply: list[Any] | bytes | Exception | None) -> Outcome:
        if reply is None:
            return Conflict()
        if isinstance(reply, bytes):
            raise unknown_format(reply.decode(errors="replace"))
        if isinstance(reply, Exception):
            # redis-py puts the command's arguments, which are callers' data, before the cause.
            return StoreError(self._describe(StoreError(str(reply).rpartition("caused error: ")[2])))
        return [step[2](each) for step, each in zip(steps, reply, strict=True)]


def _script_arguments(batch: Batch, steps: list[Step]) -> list[Any]:
    checks: list[Step] = [
        (VALUE + get.key, ["EXPECT"] if value is None else ["EXPECT", value], _nothing) for get, value in batch.expected
    ]
    keys, commands, values = [FORMAT_KEY], [], []
    for key, command, _ in checks + steps:
        keys.append(key)
        commands.append(command)
        if len(command) > 1 and type(command[1]) is bytes:
            values.append(command[1])
            command[1] = len(values) + 2
        elif command[0] == "DELETE":
            keys += (COUNTERS + (name := key.removeprefix(VALUE)), INDEX + name)
    return [len(keys), *keys, FORMAT_VERSION, orjson.dumps(commands), *values]


def _range(step: ops.Range) -> Step:
    low, high = step.low, step.high
    name, start, end = ("ZREVRANGEBYSCORE", high, low) if step.reverse else ("ZRANGEBYSCORE", low, high)
    return INDEX + step.key, [name, str(start), str(end), "WITHSCORES", "LIMIT", "0", str(step.limit)], _members


def _lifetime(ttl: float | None, *before: str) -> tuple[str, ...]:
    return () if ttl is None else (*before, str(math.ceil(ttl * 1000)))


def _same(reply: Any) -> Any:
    return reply


def _nothing(reply: Any) -> None:
    return None


def _counters(flat: list[bytes]) -> dict[str, int]:
    return {flat[at].decode(): int(flat[at + 1]) for at in range(0, len(flat), 2)} if flat else {}


def _members(flat: list[bytes]) -> list[tuple[str, float]]:
    return [(flat[at].decode(), float(flat[at + 1])) for at in range(0, len(flat), 2)] if flat else []


def _rows(flat: list[bytes]) -> dict[str, list[int]]:
    return dict(zip(map(bytes.decode, flat[::2]), orjson.loads(b"[%b]" % b",".join(flat[1::2])), strict=True))


_STEPS: dict[type, Callable[[Any], Step]] = {
    ops.Get: lambda step: (VALUE + step.key, ["GET"], _same),
    ops.Put: lambda step: (VALUE + step.key, ["SET", step.value, *_lifetime(step.ttl, "PX")], _nothing),
    ops.Delete: lambda step: (VALUE + step.key, ["DELETE"], bool),
    ops.Add: lambda step: (COUNTERS + step.key, ["ADD", step.field, str(step.amount), *_lifetime(step.ttl)], int),
    ops.Counters: lambda step: (COUNTERS + step.key, ["HGETALL"], _counters),
    ops.AddRows: lambda step: (
        COUNTERS + step.key,
        ["ADDROWS", orjson.dumps(step.rows), *_lifetime(step.ttl)],
        _nothing,
    ),
    ops.Rows: lambda step: (COUNTERS + step.key, ["HGETALL"], _rows),
    ops.Index: lambda step: (
        INDEX + step.key,
        ["INDEX", str(float(step.score)), step.member, *_lifetime(step.ttl)],
        bool,
    ),
    ops.Unindex: lambda step: (INDEX + step.key, ["ZREM", step.member], bool),
    ops.Range: _range,
    ops.Count: lambda step: (INDEX + step.key, ["ZCOUNT", str(step.low), str(step.high)], _same),
    ops.Trim: lambda step: (INDEX + step.key, ["ZREMRANGEBYSCORE", str(step.low), str(step.high)], _same),
}
