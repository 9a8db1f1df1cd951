"""Everything that touches the world: the server, Vertex, the store and the command line."""
