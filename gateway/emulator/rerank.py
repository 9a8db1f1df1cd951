"""The ranking API. A record's score is the share of the query's words that are in what the model read of it."""

import re

from gateway.emulator import labels, proto
from gateway.emulator.wire import Answer, Exchange, Refusal, plain, require

LOCATIONS = ("global", "us", "eu")
MAX_RECORDS = 1000
LEAST_SCORE = 0.0001
WINDOWS = {
    **{f"semantic-ranker-{tier}{end}": 1024 for tier in ("default", "fast") for end in ("-004", "-005", "@latest")},
    **{f"semantic-ranker-{name}": 512 for name in ("default-002", "default-003", "512-003", "512@latest")},
}


def serve(exchange: Exchange) -> Answer:
    if exchange.location not in LOCATIONS:
        raise Refusal(f"Location {exchange.location} was not found.", 404)
    # Google refuses a user's credentials without it. The emulator cannot tell those from a service account's.
    if not re.fullmatch(r"[\w.:-]+", exchange.headers.get("x-goog-user-project", "")):
        raise Refusal("The discoveryengine.googleapis.com API requires a quota project.", 403)
    body = proto.parse(exchange.body, "Rank")
    model, records = body.get("model") or "semantic-ranker-default@latest", body.get("records", [])
    require(model in WINDOWS, f"Unsupported model: {model}.")
    require(body.get("query"), "RankRequest.query() is empty.")
    require(records, "RankRequest.records() is empty.")
    require(len(records) <= MAX_RECORDS, f"At most {MAX_RECORDS} records can be ranked.")
    require(len({record.get("id") for record in records}) == len(records), "Each record's id must be unique.")
    labels.check(body.get("userLabels", {}), most=64)

    wanted, ranked = _words(body["query"]), []
    for record in records:
        text = f"{record.get('title', '')} {record.get('content', '')}".strip()
        require(text, "At least one of a record's title and content must be set.")
        share = len(wanted & _words(text[: WINDOWS[model] * 4])) / max(len(wanted), 1)
        shown = {"id": record.get("id", "")} if body.get("ignoreRecordDetailsInResponse") else record
        ranked.append(shown | {"score": round(share, 2) or LEAST_SCORE})
    ranked.sort(key=lambda record: -record["score"])
    exchange.usage = {"queries": -(-len(records) // 100)}
    return plain({"records": ranked[: body["topN"]] if body.get("topN", 0) > 0 else ranked})


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
