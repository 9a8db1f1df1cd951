"""Callers' files, and the encrypted objects that hold them."""
