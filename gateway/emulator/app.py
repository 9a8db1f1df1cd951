"""The emulator's routes: Vertex's, the OAuth token endpoint, and the control API."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import orjson
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway.emulator import claude, embeddings, failures, gemini, interactions, openapi, rerank
from gateway.emulator.capacity import Limit
from gateway.emulator.delivery import ClientLeft, Delivery, Dropped
from gateway.emulator.policy import Policy
from gateway.emulator.script import Rule
from gateway.emulator.state import State
from gateway.emulator.wire import Answer, Exchange, Refusal, new_id, plain

PARENT = r"/(?P<version>v1|v1beta1)/projects/(?P<project>[^/]+)/locations/(?P<location>[^/]+)/"
MODEL = "(?P<model>[^/:]+)"
TAILS = {
    "gemini": rf"(?:publishers/google/models/|endpoints/(?=\d+:)){MODEL}"
    ":(?P<verb>generateContent|streamGenerateContent|countTokens)",
    "claude": f"publishers/(?P<publisher>anthropic)/models/{MODEL}:(?P<verb>rawPredict|streamRawPredict)",
    "openapi": "endpoints/openapi/chat/completions",
    "embeddings": f"publishers/google/models/{MODEL}:(?P<verb>predict|embedContent)",
    "rerank": "rankingConfigs/default_ranking_config:(?P<verb>rank)",
    "interactions": "interactions(?:/(?P<interaction>[^/:]+)(?:[/:](?P<verb>cancel))?)?",
}
PATHS = [*((name, re.compile(PARENT + tail)) for name, tail in TAILS.items()), ("token", re.compile("/token"))]
NO_SUCH_PAGE = b"<!DOCTYPE html><title>Error 404 (Not Found)!!1</title><p>The requested URL was not found."
RULES = TypeAdapter(list[Rule])
LIMITS = TypeAdapter(list[Limit])


def _token(exchange: Exchange) -> Answer:
    exchange.state.counts["tokens_issued"] += 1
    return plain({"access_token": new_id("ya29.emulated-"), "expires_in": 3600, "token_type": "Bearer"})


DIALECTS: dict[str, Callable[[Exchange], Answer]] = {
    "gemini": gemini.serve,
    "claude": claude.serve,
    "openapi": openapi.serve,
    "embeddings": embeddings.serve,
    "rerank": rerank.serve,
    "interactions": interactions.serve,
    "token": _token,
}


def create_app() -> Starlette:
    emulator = Emulator()
    return Starlette(
        routes=[
            Route("/emulator/requests", emulator.requests),
            Route("/emulator/stats", emulator.stats),
            Route("/emulator/reset", emulator.reset, methods=["POST"]),
            Route("/emulator/script", emulator.script, methods=["POST"]),
            Route("/emulator/capacity", emulator.capacity, methods=["PUT"]),
            Route("/emulator/policy", emulator.policy, methods=["PUT"]),
            Route("/{path:path}", emulator),
        ],
        exception_handlers={ValidationError: _invalid_control},
    )


async def _invalid_control(request: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400)


class Emulator:
    def __init__(self) -> None:
        self.state = State()

    async def requests(self, request: Request) -> Response:
        entries = list(self.state.requests)
        if (limit := request.query_params.get("limit", "")).isdecimal():
            entries = entries[max(len(entries) - int(limit), 0) :]
        return _json([entry | {"body": _parsed(entry["body"])} for entry in entries])

    async def stats(self, request: Request) -> Response:
        return _json(self.state.stats())

    async def reset(self, request: Request) -> Response:
        self.state = State()
        return _json({})

    async def script(self, request: Request) -> Response:
        self.state.script.add(RULES.validate_json(await request.body()))
        return _json({"rules": len(self.state.script.rules)})

    async def capacity(self, request: Request) -> Response:
        self.state.capacity.replace(LIMITS.validate_json(await request.body()))
        return _json({"entries": len(self.state.capacity.buckets)})

    async def policy(self, request: Request) -> Response:
        self.state.policy = Policy.model_validate_json(await request.body())
        return _json({"allowed": sorted(self.state.policy.allowed)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            raw = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        state, parsed = self.state, _parsed(raw)
        exchange = _exchange(state, scope, parsed)
        error = _admit(exchange, scope["path"], raw)
        answer = _answer(exchange, error, is_object=not raw or isinstance(parsed, dict))
        entry = {
            "method": exchange.method,
            "path": scope["path"],
            "query": exchange.query,
            "headers": exchange.headers,
            "body": raw,
            "location": exchange.location,
            "model": exchange.model,
            "status": 0 if exchange.rule.drop else answer.status,
            "disconnected": False,
            "finished": False,
        }
        if exchange.usage and answer.status == 200:
            entry["usage"] = exchange.usage
        if exchange.dialect != "token":
            state.record(entry)
            state.tally("by_status", str(entry["status"]))
        try:
            entry["finished"] = await Delivery(exchange, receive, send).run(answer, error)
        except ClientLeft:
            entry["disconnected"] = True
            state.counts["disconnects"] += 1
        except Dropped:
            pass


def _json(body: object, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, media_type="application/json")


def _parsed(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        return raw.decode(errors="replace") or None


def _exchange(state: State, scope: Scope, parsed: Any) -> Exchange:
    body = parsed if isinstance(parsed, dict) else {}
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
    exchange = Exchange(state, scope["method"], query, headers, body)
    for dialect, pattern in PATHS:
        if (match := pattern.fullmatch(scope["path"])) and (exchange.method == "POST" or dialect == "interactions"):
            exchange.dialect = dialect
            for name, value in match.groupdict("").items():
                setattr(exchange, name, value)
            break
    if exchange.model == "count-tokens":
        exchange.verb, exchange.model = "count-tokens", ""
    exchange.model = exchange.model or str(body.get("model") or body.get("agent") or "")
    if exchange.dialect == "openapi":
        exchange.publisher = exchange.model.partition("/")[0]
    return exchange


def _admit(exchange: Exchange, path: str, raw: bytes) -> Refusal | None:
    """Applies the capacity, then the script. A call that one of them refuses uses up nothing of the other."""
    state, size, counted = exchange.state, (len(raw) + 3) // 4, _runs_a_model(exchange)
    priority = exchange.headers.get("x-vertex-ai-llm-shared-request-type") == "priority"
    bucket = state.capacity.find(exchange.model, exchange.location) if counted and not priority else None
    if bucket and not bucket.has_room(size):
        return failures.no_capacity()
    rule = exchange.rule = state.script.take(exchange.model, exchange.location, path, raw)
    error = failures.staged(exchange)
    refused = rule.raw.status >= 400 if rule.raw else error and rule.error_after is None
    if counted and not refused:
        if bucket:
            bucket.take(size)
        state.tally("admitted_calls", exchange.location)
        state.tally("admitted_tokens", exchange.location, size)
    return error


def _runs_a_model(exchange: Exchange) -> bool:
    if exchange.dialect == "interactions":
        return exchange.method == "POST" and not exchange.interaction
    return exchange.dialect not in ("", "token") and exchange.verb not in ("countTokens", "count-tokens")


def _answer(exchange: Exchange, error: Refusal | None, *, is_object: bool) -> Answer:
    rule = exchange.rule
    if raw := rule.raw:
        if not raw.content_type.startswith("text/event-stream"):
            return Answer(raw.body.encode(), raw.status, raw.content_type)
        events = re.split(rb"(?<=\n\n)|(?<=\r\n\r\n)", raw.body.encode())
        return Answer(b"", raw.status, raw.content_type, filter(None, events))
    if not exchange.dialect:
        return Answer(NO_SUCH_PAGE, 404, "text/html; charset=UTF-8")
    try:
        if error and rule.error_after is None:
            raise error
        if exchange.dialect != "token":
            scheme, _, token = exchange.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not token.strip():
                raise failures.unauthenticated(missing=True)
            if not is_object:
                raise Refusal("Invalid JSON payload received. Expected an object.", native=False)
        answer = DIALECTS[exchange.dialect](exchange)
        if error and answer.events is None:
            raise error
    except Refusal as refusal:
        return Answer(orjson.dumps(refusal.envelope(exchange.dialect)), refusal.status)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as fault:
        # A value of the wrong type, in a place for which no check has words of its own.
        invalid = Refusal(f"Request contains an invalid argument. ({fault!r})")
        return Answer(orjson.dumps(invalid.envelope(exchange.dialect)), 400)
    return answer
