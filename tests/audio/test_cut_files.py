"""Which files that end early are refused, and which are served because good recordings end in the same way."""

import io
import random

import av
import pytest

from gateway.media.cutter import Refusal, Source
from tests.audio.recordings import recording

FRAGMENTS = {"live": True, "movflags": "empty_moov", "frag_duration": "500000"}
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")


def read(data):
    """Its seconds of audio, and its flaws."""
    source = Source(data, most_seconds=3600)
    return sum(unit.seconds for unit in source.units()), source.flaws()


def packets_in(data):
    """Where each starts, and its size."""
    with av.open(io.BytesIO(data)) as file:
        return [(packet.pos, packet.size) for packet in file.demux() if packet.size]


def cuts_of(data):
    """Each keeps from a half to four fifths of it."""
    return [data[:end] for end in random.Random(1).sample(range(len(data) // 2, len(data) * 4 // 5), 10)]


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac", "mp3", "ogg", "webm", "m4a"])
def test_a_file_that_says_where_it_ends_is_refused(kind):
    for cut in cuts_of(recording(kind, 10)):
        with pytest.raises(Refusal, match="cut short"):
            read(cut)


def test_an_mp4_in_fragments_is_refused_if_it_ends_inside_a_packet():
    whole, chance = recording("mp4", 10, **FRAGMENTS), random.Random(1)
    for start, size in chance.sample(packets_in(whole)[20:], 20):
        with pytest.raises(Refusal, match="cut short"):
            read(whole[: start + chance.randrange(1, size)])


def test_the_fragments_that_a_browser_has_given_so_far_are_served():
    whole = recording("mp4", 10, **FRAGMENTS)
    seconds, flaws = read(whole[: whole.index(b"moof", len(whole) // 2) - 4])
    assert (seconds, flaws) == (pytest.approx(5, abs=1), [])


def test_a_loss_that_is_too_small_to_refuse_is_reported():
    whole = recording("webm", 60)
    start, _ = packets_in(whole)[-30]  # Of 20 ms each.
    assert read(whole[:start])[1] == ["it ends 0.6 seconds before the length that it states"]


@pytest.mark.parametrize("kind", ["webm", "mp3", "wav", "aac", "flac"])
def test_a_capture_of_a_stream_is_served_as_far_as_it_goes(kind):
    for cut in cuts_of(recording(kind, 10, live=True)):
        assert 3 < read(cut)[0] < 9


@pytest.mark.parametrize("kept", range(1, 9))
def test_a_capture_of_aac_may_stop_inside_a_header(kept):
    whole = recording("aac", 10)
    start, _ = packets_in(whole)[100]
    assert read(whole[: start + kept])[0] == pytest.approx(100 * 1024 / 16000)


def test_aac_that_cannot_be_read_past_its_middle_is_refused():
    audio = bytearray(recording("aac", 10))
    start, _ = packets_in(audio)[100]
    audio[start + 3 : start + 6] = bytes([audio[start + 3] & 0xFC, 0, 0])  # The packet's size.
    with pytest.raises(av.InvalidDataError):
        read(bytes(audio))


@pytest.mark.parametrize("kind", ["mp3", "aac", "flac", "m4a"])
def test_a_tag_at_the_end_is_no_cut(kind):
    assert read(recording(kind, 3, live=kind != "m4a") + ID3V1) == (pytest.approx(3, abs=0.15), [])


@pytest.mark.parametrize("kind", ["webm", "mp4", "asf"])
def test_a_picture_that_goes_on_after_the_sound_is_no_cut(kind):
    assert read(recording(kind, 3, video=6)) == (pytest.approx(3, abs=0.15), [])
