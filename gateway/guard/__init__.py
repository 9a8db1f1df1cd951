"""What keeps one caller from harming others: the limits on a worker's load, and on the Google identity."""
