"""A deployment's own prices, as `prices`."""

from adapters.core import Json
from gateway.migration.deployments import Deployment
from gateway.migration.notes import Notes

_RATES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
    "cache_creation_input_token_cost_above_1hr": "cache_write_1h",
    "input_cost_per_audio_token": "input_audio",
    "input_cost_per_image_token": "input_image",
    "input_cost_per_video_token": "input_video",
    "cache_read_input_audio_token_cost": "cache_read_audio",
    "output_cost_per_audio_token": "output_audio",
    "output_cost_per_image_token": "output_image",
    "output_cost_per_video_token": "output_video",
}
_LONG, _LONG_ABOVE = "_above_200k_tokens", 200_000
_MOST_PER_TOKEN = 1


def prices_of(deployments: list[Deployment], notes: Notes) -> dict[str, Json]:
    prices: dict[str, Json] = {}
    for deployment in deployments:
        if not (model := deployment.model) or not (price := _price(deployment, notes)):
            continue
        if prices.setdefault(model.id, price) != price:
            notes.add("dropped", deployment.entry, f"Its prices: {model.id} has one price here, and the first counts.")
        elif sum(each.model is not None and each.model.id == model.id for each in deployments) > 1:
            notes.add("changed", deployment.entry, f"Its prices now apply to every call of {model.id}.")
    return prices


def _price(deployment: Deployment, notes: Notes) -> Json:
    price: Json = _rates(deployment, "", notes)
    per_query = deployment.setting("input_cost_per_query")
    if deployment.purpose == "rerank" and per_query.number is not None:
        price["rerank_query"] = per_query.settle().number
        if not per_query.number:
            notes.add("protection", per_query, "At a price of zero, no budget limits ranking, under any alias.")
    if long := _rates(deployment, _LONG, notes):
        price["long_context"] = {"above": _LONG_ABOVE, **long}
    # They were given for the deployment's own location, so no regional surcharge comes on top.
    return price and price | {"non_global_multiplier": 1}


def _rates(deployment: Deployment, suffix: str, notes: Notes) -> dict[str, float]:
    rates = {}
    for theirs, ours in _RATES.items():
        entry = deployment.setting(theirs + suffix)
        if entry.number is not None and entry.number <= _MOST_PER_TOKEN:
            rates[ours] = round(entry.number * 1e6, 9)
            entry.settle()
            if ours in ("input", "output") and not entry.number:
                notes.add("protection", entry, "At a price of zero, no budget limits these tokens, under any alias.")
    return rates
