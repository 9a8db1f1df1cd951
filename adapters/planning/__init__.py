"""Fits a conversation to a model's profile, so that a provider has only to spell it."""

from adapters.planning.plan import Plan, PlanOptions

__all__ = ["Plan", "PlanOptions"]
