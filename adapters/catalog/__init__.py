"""The models, and what each of them accepts."""

from adapters.catalog.lookup import Catalog, Model, Upstream, plain_name

__all__ = ["Catalog", "Model", "Upstream", "plain_name"]
