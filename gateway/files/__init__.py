"""Callers' files, and the encrypted objects that hold them."""

from gateway.files.blobs import Blob, Blobs
from gateway.files.records import File, Files

__all__ = ["Blob", "Blobs", "File", "Files"]
