"""Fetching the media that a client links to."""
