"""Fits a conversation to a model's profile, so that a provider has only to spell it."""

from adapters.planning.plan import Plan, PlanOptions
from adapters.planning.recovery import Recovery

__all__ = ["Plan", "PlanOptions", "Recovery"]
