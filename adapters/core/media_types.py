"""What a file is, from what its sender says, its first bytes and its name."""

import mimetypes
import re

UNKNOWN = "application/octet-stream"
_GENERIC = re.compile(r"(application|binary)/(octet-stream|binary|unknown|(x-|force-)?download)|[^/]*|.*\*")
_SPELLINGS = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_OFFICE, _OPEN_DOCUMENT = "application/vnd.openxmlformats-officedocument", "application/vnd.oasis.opendocument"
_EXTENSIONS = mimetypes.MimeTypes().types_map[True] | {
    ".webp": "image/webp", ".flac": "audio/flac", ".m4a": "audio/mp4", ".ogg": "audio/ogg", ".wav": "audio/wav",
    ".md": "text/plain", ".yaml": "application/yaml", ".yml": "application/yaml",
    ".docx": f"{_OFFICE}.wordprocessingml.document", ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation", ".odt": f"{_OPEN_DOCUMENT}.text",
    ".ods": f"{_OPEN_DOCUMENT}.spreadsheet", ".odp": f"{_OPEN_DOCUMENT}.presentation",
}  # fmt: skip
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/heic": rb"....ftyp(mif1(....){1,8})?hei[cx]",  # `mif1` is any HEIF, even AVIF. A later brand says which.
    "application/pdf": rb"%PDF-",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xfb\xf3\xf2]",
    "audio/flac": rb"fLaC",
    "audio/ogg": rb"OggS",
    "video/mp4": rb"....ftyp(iso|mp4|avc1)",
    "video/webm": rb"\x1a\x45\xdf\xa3",
}


def stated_type(stated: str | None) -> str | None:
    """None if it says nothing, as `application/octet-stream` does."""
    plain = (stated or "")[:256].partition(";")[0].strip().lower()
    return None if _GENERIC.fullmatch(plain) else _SPELLINGS.get(plain, plain)


def type_of_bytes(stated: str | None, start: bytes) -> str | None:
    stated = stated_type(stated)
    evident = next((name for name, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), "")
    # Senders often name the wrong image format, and Claude refuses the mismatch.
    is_misnamed = stated and stated.startswith("image/") and evident.startswith("image/")
    return evident if is_misnamed else stated or evident or None


def type_of_name(name: str) -> str | None:
    return _EXTENSIONS.get("." + name.rpartition(".")[2].lower())
