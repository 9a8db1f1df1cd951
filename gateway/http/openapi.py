"""The OpenAPI document, from the same endpoints and types that serve requests."""

import inspect
import re
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from adapters.core.errors import invalid
from adapters.core.jsonio import Json
from gateway.http.endpoint import Endpoint

_ABOUT = """\
One small process that makes all of Vertex AI answer like OpenAI.

Where keys are configured, send one as `Authorization: Bearer`, `x-api-key` or `x-goog-api-key`, on any route. \
Replies have the shape of the API that the route mirrors. A request with `stream: true` gets server-sent events."""
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "anthropic": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "google": {"type": "apiKey", "in": "header", "name": "x-goog-api-key"},
}
_HEADERS = {
    "x-request-id": "The request's name in the gateway's log.",
    "x-gateway-model": "The model that was tried last, if any was.",
    "x-gateway-location": "Where it was tried.",
    "x-gateway-attempts": "The number of calls to Vertex AI.",
    "x-gateway-cost": "US dollars, if the price is known and the reply is not a stream.",
    "x-gateway-adjusted": "The parameters that were dropped or changed. `POST /v1/explain` gives the reasons.",
}


def describe(endpoints: list[Endpoint]) -> Json:
    """A handler with no docstring, such as a page's, is not part of the API."""
    endpoints = [each for each in endpoints if each.handler.__doc__]
    bodies: list[Any] = [(each.body, "validation", TypeAdapter(each.body)) for each in endpoints if each.body]
    schemas, shared = TypeAdapter.json_schemas(bodies, ref_template="#/components/schemas/{model}")
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        path = re.sub(r":\w+}", "}", endpoint.path)
        operation = _operation(endpoint, path)
        if endpoint.body:
            content = {"application/json": {"schema": schemas[endpoint.body, "validation"]}}
            operation["requestBody"] = {"required": True, "content": content}
        paths.setdefault(path, {})[endpoint.method.lower()] = operation
    headers = {name: {"description": words, "schema": {"type": "string"}} for name, words in _HEADERS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "vertex-gateway", "version": version("vertex-gateway"), "description": _ABOUT},
        "paths": paths,
        "components": {"schemas": shared.get("$defs", {}), "securitySchemes": _KEYS, "headers": headers},
    }


def _operation(endpoint: Endpoint, path: str) -> Json:
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    places = [(name, "path") for name in re.findall(r"{(\w+)}", path)] + [(name, "query") for name in endpoint.query]
    error = endpoint.dialect.describe(invalid("What is wrong."), "req_0")
    headers = ["x-request-id"] if endpoint.open else _HEADERS
    return {
        "operationId": "_".join([endpoint.method.lower(), *re.findall(r"\w+", path)]),
        "tags": [endpoint.handler.__module__.split(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": [
            {"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}}
            for name, place in places
        ],
        "security": [] if endpoint.open else [{name: []} for name in _KEYS],
        "responses": {
            "2XX": {
                "description": "The reply.",
                "headers": {name: {"$ref": f"#/components/headers/{name}"} for name in headers},
            },
            "default": {"description": "An error.", "content": {"application/json": {"example": error}}},
        },
    }
