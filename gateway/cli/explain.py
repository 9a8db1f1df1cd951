"""The command that shows what a request would send."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import orjson
import typer

from adapters.core import ApiError, Json, dumps
from adapters.core.jsonio import loads_exactly
from adapters.core.parsing import read_body
from gateway.cli.options import AsJson, Config
from gateway.cli.terminal import aligned, print_json, say
from gateway.settings import SetupError, Source

_LONG_BASE64 = re.compile(r'(?<=[",])[A-Za-z0-9+/_=-]{200,}(?=")')
_ROUTES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "completions": "/v1/completions",
    "embeddings": "/v1/embeddings",
    "images": "/v1/images/generations",
    "image_edits": "/v1/images/edits",
    "speech": "/v1/audio/speech",
    "transcriptions": "/v1/audio/transcriptions",
    "rerank": "/v1/rerank",
}


def explain(
    request: Annotated[str, typer.Argument(help="A request in JSON, or - for standard input.")],
    api: Annotated[
        str | None,
        typer.Option(help=f"The API that it is written for: {', '.join(_ROUTES)}. Without this, its fields decide."),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show what a request would send to Vertex AI. It needs no credentials and no network."""
    import asyncio

    from adapters.fronts.dialects import OPENAI

    try:
        explanation = asyncio.run(_explain(_read(request), api, Source(config)))
    except ApiError as error:
        if as_json:
            print_json(OPENAI.describe(error, ""))
        else:
            about = f" ({error.param})" if error.param else ""
            say(f"The gateway would answer {error.status}{about}: {error}", err=True, fg="red")
        raise typer.Exit(1) from None
    if as_json:
        print_json(explanation)
    else:
        _show(explanation)


def _read(name: str) -> Json:
    what = "Standard input" if name == "-" else name
    try:
        raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        data = raw.decode(json.detect_encoding(raw)).encode()
        parsed = read_body(data, what=what)
        return loads_exactly(data) if parsed.may_be_rounded else parsed.body
    except OSError as error:
        raise SetupError(f"Cannot read {what}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise SetupError(f"{what} is not {error.encoding.upper()} at byte {error.start}. Save it as UTF-8.") from None
    except ApiError as error:
        raise SetupError(error.message) from None


async def _explain(body: Json, api: str | None, source: Source) -> Json:
    from gateway.apis.explain.routes import ExplainApi
    from gateway.app import conversation_apis, other_model_endpoints
    from gateway.auth.callers import LOCAL
    from gateway.context import RequestContext
    from gateway.services import private_services
    from gateway.vertex.credentials import Credentials

    context = RequestContext("explain", LOCAL)
    async with private_services(
        source.with_flags({"access_token": "none"}), Credentials("none", "PROJECT")
    ) as services:
        try:
            explainer = ExplainApi(services.driver, conversation_apis(services), other_model_endpoints(services))
            explanation = await explainer.explain(context, body, api)
        except ApiError as error:
            if error.code not in ("previous_response_not_found", "not_found"):
                raise
            message = "This request needs stored responses. Post it to /v1/explain on the gateway that has them."
            raise SetupError(message) from None
    if context.continuity_misses:
        context.notes.append("A running gateway looks for earlier thinking in its store. This command does not.")
    return explanation


def _show(explanation: Json) -> None:
    say(f"{explanation['method']} {explanation['url']}", bold=True)
    for name, value in explanation["headers"].items():
        say(f"{name}: {value}")
    body = dumps(explanation["body"], orjson.OPT_INDENT_2).decode()
    say(_LONG_BASE64.sub(lambda data: f"{data[0][:32]}… ({len(data[0]):,} characters)", body))
    sections = {
        "Read as": [_ROUTES[explanation["api"]]],
        "Adjusted": aligned(list(explanation["adjusted"].items())) or ["nothing"],
        "Emulated": aligned(list(explanation["emulated"].items())),
        "Fallbacks": aligned([list(place.values()) for place in explanation["fallbacks"]]),
        "Notes": explanation["notes"],
    }
    for title, lines in sections.items():
        if lines:
            say(f"\n{title}", bold=True)
            say("\n".join(f"  {line}" for line in lines))
