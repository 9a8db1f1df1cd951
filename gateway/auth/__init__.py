"""Who is calling: keys, and their reloading."""
