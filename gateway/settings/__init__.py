"""Settings: a flag beats the environment, which beats the YAML file."""

from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source

__all__ = ["Settings", "SetupError", "Source"]
