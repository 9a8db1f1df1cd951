"""Serves a conversation from any front with any provider."""
