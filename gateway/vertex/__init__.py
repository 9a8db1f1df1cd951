"""Reaching Vertex: credentials, URLs and the transport."""
