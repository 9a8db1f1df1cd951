"""Interactions, and the durable tasks that stand for those that run in the background."""
