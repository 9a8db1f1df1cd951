"""A dry run of a request."""

from adapters.fronts import chat
from gateway.apis.explain.explanation import DryRun, api_of
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import routed
from gateway.http.request import Request
from gateway.http.responses import Response, json_response


async def explain_request(request: Request) -> Response:
    """Show what a chat, Responses or Messages request would send to Vertex AI, without sending it.

    Gives the `url`, `headers` and `body` of the first attempt, each parameter that is `adjusted` or `emulated` with
    the reason, and the `fallbacks`. It is free and counts against no limit. A request that the gateway would refuse
    gets the same error here, though a key's limits and budget stop only one of more than 512 KB.
    `api` is `chat`, `responses` or `messages`; without it, the body's fields decide.
    """
    gateway = request.gateway
    body, route = await routed(request, await request.body())
    api = api_of(body, request.query.get("api"))
    dry_run = DryRun(
        route,
        request.caller,
        gateway.settings,
        gateway.identity if gateway.keyring else None,
        gateway.signatures,
        gateway.responses.of(request),
        request.header("anthropic-beta"),
        request.header("anthropic-version"),
        request.take_turn,
    )
    return json_response(await dry_run.explain(body, api))


ENDPOINTS = [Endpoint("POST", "/v1/explain", explain_request, "explain", body=chat.ChatRequest, query=("api",))]
