"""Gemini's sources, whose offsets are in bytes, as citations in characters."""

from collections.abc import Iterator
from itertools import accumulate

from adapters.core import Json
from adapters.providers.reading import Choice, count


def cite(choice: Choice, extras: Json, texts: list[str], part_starts: list[int]) -> None:
    """`part_starts` has, for each part of a plain reply, the number of `texts` before it."""
    if "groundingMetadata" not in extras and "citationMetadata" not in extras:
        return
    encoded = [text.encode() for text in texts]
    starts = [0, *accumulate(map(len, encoded))]
    spans = list(_spans(extras, [starts[number] for number in part_starts]))
    characters = _characters(b"".join(encoded), {offset for _, *span in spans for offset in span})
    for source, start, end in spans:
        choice.cite(source["uri"], source.get("title"), characters[start], characters[end])


def _spans(extras: Json, part_offsets: list[int]) -> Iterator[tuple[Json, int, int]]:
    grounding = extras.get("groundingMetadata", {})
    chunks = grounding.get("groundingChunks", [])
    for support in grounding.get("groundingSupports", ()):
        segment = support.get("segment", {})
        part = count(segment, "partIndex")
        base = part_offsets[part] if 0 < part < len(part_offsets) else 0
        for index in support.get("groundingChunkIndices", ()):
            for source in chunks[index].values() if index < len(chunks) else ():
                if isinstance(source, dict) and source.get("uri"):
                    yield source, base + count(segment, "startIndex"), base + count(segment, "endIndex")
    recited = extras.get("citationMetadata", {})
    for source in [*recited.get("citations", ()), *recited.get("citationSources", ())]:
        if source.get("uri"):
            yield source, count(source, "startIndex"), count(source, "endIndex")


def _characters(text: bytes, offsets: set[int]) -> dict[int, int]:
    """For each offset, the number of characters that begin before it."""
    characters, total, previous = {}, 0, 0
    for offset in sorted(offsets):
        total += len(text[previous:offset].translate(None, _CONTINUATION_BYTES))
        characters[offset], previous = total, offset
    return characters


_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
