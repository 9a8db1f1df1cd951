"""Serves a conversation from any front with any provider."""

from gateway.driver.dialogue import Dialogue, Driver
from gateway.driver.front import Decoded, Front

__all__ = ["Decoded", "Dialogue", "Driver", "Front"]
