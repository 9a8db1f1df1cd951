"""What each caller has used and spent, and its limits."""
