"""What a call could use at most, and what it has probably used when Vertex has not said."""

from adapters.forecast.forecast import Forecast

__all__ = ["Forecast"]
