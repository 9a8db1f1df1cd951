"""One call to Google's ranking API: its body, what it is billed, and its reply."""

import math
from collections.abc import Sequence

from adapters.core import Json, Usage, bad_reply, objects, read_payloads

RECORDS_PER_QUERY = 100
Scores = list[tuple[int, float]]
"""Each text's place in what was sent, with its score. The best is first."""


def encode(model_id: str, query: str, texts: Sequence[str], labels: dict[str, str]) -> Json:
    """It has no `topN`: Google bills every record anyway, and a whole reply can be checked."""
    body: Json = {
        "model": model_id,
        "query": query,
        "records": [{"id": str(place), "content": text} for place, text in enumerate(texts)],
        "ignoreRecordDetailsInResponse": True,
    }
    return body | {"userLabels": labels} if labels else body


def usage_of(body: Json) -> Usage:
    """The reply reports none."""
    return Usage(rerank_queries=math.ceil(len(body["records"]) / RECORDS_PER_QUERY))


def billed_records(count: int) -> int:
    """A call's records, rounded up to whole queries."""
    return math.ceil(count / RECORDS_PER_QUERY) * RECORDS_PER_QUERY


def read_scores(reply: bytes, count: int) -> Scores:
    """Google's order is kept, as it may part scores that are the same once rounded."""
    records = [record for payload in read_payloads(reply, exact=False) for record in objects(payload.get("records"))]
    unscored, scores = {str(place): place for place in range(count)}, Scores()
    for record in records:
        place, score = unscored.pop(str(record.get("id")), None), record.get("score", 0)  # Google leaves out a zero.
        if place is None or type(score) not in (int, float):
            raise bad_reply("The ranking API sent a record that it was not asked for, or a score that is no number.")
        scores.append((place, float(score)))
    if unscored or not any("score" in record for record in records):
        raise bad_reply("The ranking API did not score every document.")
    return scores
