"""Embeddings, in OpenAI's shape and in Vertex's two."""
