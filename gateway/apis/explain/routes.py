"""A dry run of a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict

from adapters.core import Json
from adapters.fronts.chat import ChatRequest
from gateway.apis.explain.explanation import explain
from gateway.driver import Driver, Front
from gateway.http import Current, Endpoint, Response, json_response


class Place(TypedDict):
    model: str
    project: str
    location: str


class Explanation(Place):
    """`adjusted` and `emulated` give the reason for each parameter. `notes` say what a real request would also do."""

    object: Literal["explanation"]
    api: str
    upstream: str
    method: str
    url: str
    headers: dict[str, str]
    body: Json
    adjusted: dict[str, str]
    emulated: dict[str, str]
    fallbacks: list[Place]
    notes: list[str]


@dataclass
class ExplainApi:
    driver: Driver
    fronts: Mapping[str, Front]

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("POST", "/v1/explain", self.show, "explain", Explanation, body=ChatRequest, query=("api",))]

    async def show(self, request: Current) -> Response:
        """Show what a chat, Responses or Messages request would send to Vertex AI, without sending it.

        It is free and counts against no limit. A request that the gateway would refuse gets the same error here,
        though a key's limits and budget stop only one of more than 512 KB.
        `api` is `chat`, `responses` or `messages`; without it, the body's fields decide.
        """
        body = await request.json()
        return json_response(await explain(self.driver, self.fronts, request, body, request.query.get("api")))
