"""An operator's own prices for a model."""

from typing import Annotated

from pydantic import Field, PositiveInt

from gateway.settings.section import Section

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TokenRates(Section):
    """US dollars per million tokens, at the `global` location."""

    input: Amount | None = None
    output: Amount | None = None
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    input_audio: Amount | None = None
    input_image: Amount | None = None
    input_video: Amount | None = None
    cache_read_audio: Amount | None = None
    output_audio: Amount | None = None
    output_image: Amount | None = None
    output_video: Amount | None = None


class LongContext(TokenRates):
    """The rates for all the tokens of a request with more than `above` input tokens."""

    above: PositiveInt


class Price(TokenRates):
    """What is set here replaces the listed figure, at every length of prompt. The rest stays as listed."""

    long_context: LongContext | None = None
    web_search: Amount | None = None
    """US dollars per search."""
    rerank_query: Amount | None = None
    """US dollars for ranking up to 100 documents."""
    non_global_multiplier: Amount | None = None
    priority_multiplier: Amount | None = None
    flex_multiplier: Amount | None = None
    provisioned_multiplier: Amount | None = None
    """Provisioned Throughput is prepaid. It counts at the pay-as-you-go rate unless this says otherwise."""
