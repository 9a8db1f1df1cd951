"""The files that batches read and write."""
