"""From a name to its targets, and from one target to the next."""
