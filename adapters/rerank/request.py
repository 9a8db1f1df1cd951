"""A rerank request, as Cohere and Jina take it."""

from typing import Annotated, Any, Required

from pydantic import Field
from typing_extensions import TypedDict

from adapters.core import Adjustments, Json, at_most, invalid, protection, validate
from adapters.core.labels import LabelName, LabelValue
from adapters.core.validation import Count, Name

DEFAULT_MODEL = "semantic-ranker-default@latest"
"""Google's own choice, for a request that names none."""
MAX_DOCUMENTS = 10_000
"""Cohere's limit."""
MAX_LABELS = 64
_ABOUT_THE_CALLER = ("user", "safety_identifier", "metadata")


class RerankRequest(TypedDict, total=False):
    """Other fields are named in `x-gateway-adjusted`."""

    model: str
    query: Required[str]
    documents: Required[Annotated[list[Any], Field(description="Texts, or objects with `text` or the `rank_fields`.")]]
    top_n: Annotated[int, Field(ge=0)]
    """0 means all."""
    return_documents: bool
    rank_fields: Annotated[list[Name], Field(max_length=32)]
    max_tokens_per_doc: Count
    labels: dict[LabelName, LabelValue]


def read_request(body: Json, defaults: Json, model_id: str) -> tuple[RerankRequest, Adjustments]:
    """Both have been flattened."""
    given = {name: value for name, value in body.items() if value is not None}
    protection.refuse_gemini_options(protection.gemini_options(protection.under_google(given)), model_id)
    given = {name: value for name, value in defaults.items() if name not in protection.FIELDS} | given
    request = validate(RerankRequest, given)
    if not request["query"].strip():
        raise invalid("Invalid 'query': it must not be empty.", "query", "invalid_value")
    at_most(MAX_DOCUMENTS, len(request["documents"]), "documents", "documents")
    unknown = [name for name in given if name not in request and name not in _ABOUT_THE_CALLER]
    return request, dict.fromkeys(unknown, "Google's ranking API has no such parameter")


def labels_of(request: RerankRequest, own: dict[str, str]) -> dict[str, str]:
    """The gateway's `own` beat the client's."""
    labels = request.get("labels", {}) | own
    if len(labels) > MAX_LABELS:
        raise invalid(f"Google takes {MAX_LABELS} labels, with the gateway's own.", "labels", "invalid_value")
    return labels
