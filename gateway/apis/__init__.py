"""One folder for each API. None imports another."""
