"""The one way to Vertex."""
