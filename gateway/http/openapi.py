"""The OpenAPI document, from the same endpoints and types that serve requests."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

from fastapi import Body, Depends
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from starlette.responses import JSONResponse, Response

from adapters.core import Json, invalid
from gateway.http.endpoint import Endpoint
from gateway.http.examples import EXAMPLES
from gateway.http.form import FORM_TYPE

_JSON = "application/json"
_ABOUT = """\
One small process that makes all of Vertex AI answer like OpenAI.

Where keys are configured, send one as `Authorization: Bearer`, `x-api-key` or `x-goog-api-key`, on any route. \
A request with `stream: true` gets the server-sent events of the API that the route mirrors."""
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


def describe(endpoints: Sequence[Endpoint]) -> Json:
    endpoints = [each for each in endpoints if each.handler.__doc__]
    routes = [*map(_documented, endpoints)]
    document = get_openapi(title="vertex-gateway", version=version("vertex-gateway"), description=_ABOUT, routes=routes)
    for endpoint, route in zip(endpoints, routes, strict=True):  # FastAPI would drop an example's nulls.
        operation = document["paths"][route.path_format][endpoint.method.lower()]
        error = endpoint.dialect.describe(invalid("What is wrong."), "req_0")
        operation["responses"]["default"]["content"] = {_JSON: {"example": error}}
        if endpoint.body:
            body = operation["requestBody"]["content"][_JSON]
            if example := EXAMPLES.get(endpoint.path):
                body["example"] = example
            takes = {_JSON: endpoint.takes_json, FORM_TYPE: endpoint.takes_form}
            operation["requestBody"]["content"] = {kind: body for kind in takes if takes[kind]}
    headers = {name: {"description": words, "schema": {"type": "string"}} for name, words in _HEADERS.items()}
    document["components"] |= {"securitySchemes": _KEYS, "headers": headers}
    return document


def _documented(endpoint: Endpoint) -> APIRoute:
    """A route that is only read. The hot routes' schemas would take time and memory at every start."""

    def takes_body(body: object) -> None: ...

    takes_body.__annotations__["body"] = Annotated[endpoint.body, Body()]
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    path = re.sub(r":\w+}", "}", endpoint.path)
    declared = inspect.signature(endpoint.handler).parameters
    places = [(name, "path") for name in re.findall(r"{(\w+)}", path) if name not in declared]
    parameters = [
        {"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}}
        for name, place in [*places, *((name, "query") for name in endpoint.query)]
    ]
    names = ["x-request-id"] if endpoint.open else _HEADERS
    headers = {name: {"$ref": f"#/components/headers/{name}"} for name in names}
    return APIRoute(
        endpoint.path,
        endpoint.handler,
        methods=[endpoint.method],
        operation_id="_".join([endpoint.method.lower(), *re.findall(r"\w+", path)]),
        tags=[endpoint.handler.__module__.split(".")[2]],
        summary=summary,
        description=description or summary,
        dependencies=[Depends(takes_body)] if endpoint.body else [],
        response_model=endpoint.reply,
        response_class=JSONResponse if endpoint.reply else Response,
        response_description="The reply.",
        responses={
            200: {"headers": headers, "content": {kind: {} for kind in endpoint.also_sends}},
            "default": {"description": "An error."},
        },
        openapi_extra={"parameters": parameters, "security": [] if endpoint.open else [{name: []} for name in _KEYS]},
    )
