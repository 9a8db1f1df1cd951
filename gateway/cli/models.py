"""The command that lists the catalogue."""

from typing import Annotated

import typer

from adapters.core import Json
from gateway.cli.options import AsJson, Config
from gateway.cli.terminal import aligned, print_json, say
from gateway.settings import Settings, SetupError, Source


def models(
    config: Config = None,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the tables of models and parameters.")] = False,
) -> None:
    """List the aliases and the models, with their limits and prices."""
    if as_json and markdown:
        raise SetupError("Give --json or --markdown, not both.")
    settings = Source(config).load()
    if markdown:
        from gateway.cli.model_tables import tables
        from gateway.routing.router import Router

        say(tables(Router(settings, "PROJECT").catalog))
    elif as_json:
        print_json(_listing(settings))
    else:
        _show(_listing(settings))


def _listing(settings: Settings) -> Json:
    from gateway.billing.pricing import PriceBook
    from gateway.cli.treatment import treatments
    from gateway.routing.router import Router

    router, prices = Router(settings, "PROJECT"), PriceBook(settings.prices)
    described = [
        {
            "id": model.entry or model.id,
            "upstream": model.upstream,
            "upstream_model": model.id,
            "profile": model.profile.model_dump(),
            "parameters": treatments(model) if model.profile.kind == "chat" else {},
            "prices": prices.rates(model.id),
        }
        for model in router.live_models()
    ]
    aliases = {name: alias.model for name, alias in router.aliases.items() if alias.model}
    return {"models": described, "aliases": aliases}


def _show(listing: Json) -> None:
    from gateway.cli.model_tables import lifetime, tokens

    rows = [["Model", "Kind", "Context", "Output", "$ in", "$ out", "Locations", ""]]
    for model in listing["models"]:
        profile, rates = model["profile"], model["prices"] or {}
        output = rates.get(f"output_{profile['outputs'][-1]}", rates.get("output"))
        prices = ["?" if rate is None else f"{rate:g}" for rate in (rates.get("input"), output)]
        if profile["kind"] == "embedding":
            prices[1] = "-"
        if "rerank_query" in rates:
            prices = [f"{rates['rerank_query']:g}*", "-"]
        limits = [tokens(profile["context_window"]), tokens(profile["max_output"])]
        places = ",".join(profile["locations"] or ["any"])
        rows.append([model["id"], profile["kind"], *limits, *prices, places, lifetime(profile)])
    heading, *lines = aligned(rows)
    say(heading, bold=True)
    say("\n".join(lines))
    if listing["aliases"]:
        heading, *lines = aligned([("Alias", "Model"), *listing["aliases"].items()])
        say(f"\n{heading}", bold=True)
        say("\n".join(lines))
    say("\nPrices are US dollars at global, for a million tokens or (*) 100 documents; ? is unknown.", dim=True)
    say("--json has every rate.", dim=True)
