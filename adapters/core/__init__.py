"""What every adapter shares: the neutral request, reply and error, and JSON within the limits."""
