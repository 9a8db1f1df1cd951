"""Ranking documents against a query."""
