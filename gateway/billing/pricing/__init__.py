"""What a request costs, in US dollars."""

from gateway.billing.pricing.book import PriceBook

__all__ = ["PriceBook"]
