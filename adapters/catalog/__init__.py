"""The models, and what each of them accepts."""

from adapters.catalog.lookup import Catalog, Model, UnknownModel, Upstream, plain_name, unknown_model
from adapters.catalog.profile import Profile

__all__ = ["Catalog", "Model", "Profile", "UnknownModel", "Upstream", "plain_name", "unknown_model"]
