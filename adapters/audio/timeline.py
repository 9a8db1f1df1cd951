"""The transcripts of a recording's pieces, joined into one, and its words grouped into cues."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

from adapters.audio.transcript import Transcript, Word, gap_between

LONGEST_CUE_SECONDS = 7
LONGEST_CUE_CHARACTERS = 84
"""Two lines of a subtitle."""
PAUSE_SECONDS = 1
_SENTENCE_ENDS = (".", "?", "!", "…", "。", "？", "！", "।", "؟")
_CLOSING = " \n\"'”’»)]」』"


class Span(NamedTuple):
    """Where a piece lies in its recording."""

    seconds: float
    anchors: list[tuple[float, float]]
    """Times in the piece, from zero, each with the recording's. There are several if the recording has gaps."""

    def place(self, time: float) -> float:
        time = min(max(time, 0), self.seconds)
        own, recordings = self.anchors[bisect_right(self.anchors, time, key=lambda anchor: anchor[0]) - 1]
        return round(recordings + time - own, 3)

    @property
    def end(self) -> float:
        return self.place(self.seconds)


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str


@dataclass
class Timeline:
    """Give it the pieces in their order."""

    text: str = ""
    words: list[Word] = field(default_factory=list)
    cues: list[Cue] = field(default_factory=list)
    seconds: float = 0
    language: str | None = None
    _speakers: int = 0

    def add(self, span: Span, transcript: Transcript) -> None:
        words = self._placed(span, transcript.words)
        self.text += gap_between(self.text, transcript.text) + transcript.text
        self.words += words
        self.cues += cues_of(words)
        self.seconds, self.language = span.end, self.language or transcript.language

    def _placed(self, span: Span, words: list[Word]) -> list[Word]:
        """Times stay within the piece and never go back. Nothing links its speakers to another's, so they are new."""
        labels = dict.fromkeys(word.speaker for word in words)
        names = {label: _speaker_name(number) for number, label in enumerate(labels, self._speakers)}
        self._speakers += len(names)
        placed, start = [], self.words[-1].start if self.words else 0
        for word in words:
            start = max(span.place(word.start), start)
            placed.append(word._replace(start=start, end=max(span.place(word.end), start), speaker=names[word.speaker]))
        for index, (word, following) in enumerate(pairwise(placed)):
            placed[index] = word._replace(end=min(word.end, following.start))
        return placed


def cues_of(words: list[Word]) -> list[Cue]:
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _begins_cue(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return [Cue(group[0].start, group[-1].end, _text_of(group), group[0].speaker) for group in groups]


def _begins_cue(cue: list[Word], word: Word) -> bool:
    last = cue[-1]
    return (
        word.speaker != last.speaker
        or word.start - last.end >= PAUSE_SECONDS
        or last.written.rstrip(_CLOSING).endswith(_SENTENCE_ENDS)
        or word.end - cue[0].start > LONGEST_CUE_SECONDS
        or len(_text_of([*cue, word])) > LONGEST_CUE_CHARACTERS
    )


def _text_of(words: list[Word]) -> str:
    return " ".join("".join([word.written for word in words]).split())


def _speaker_name(number: int) -> str:
    """A to Z, then AA."""
    more, letter = divmod(number, len(ascii_uppercase))
    return (_speaker_name(more - 1) if more else "") + ascii_uppercase[letter]
