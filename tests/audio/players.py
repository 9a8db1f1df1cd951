"""Decoders that are not FFmpeg."""

import io
import shutil
import subprocess
import tempfile
import wave
from array import array
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

COMMANDS = {
    "mp3": "mpg123 --quiet --wav {output} {input}",
    "flac": "flac --silent --decode --output-name {output} {input}",
    "opus": "opusdec --quiet --force-wav --no-dither {input} {output}",
    "aac": "faad -q -o {output} {input}",
}


class Sound(NamedTuple):
    samples: array
    rate: int

    @property
    def seconds(self):
        return len(self.samples) / self.rate

    @property
    def pitch(self):
        """In its middle half."""
        middle = self.samples[len(self.samples) // 4 : 3 * len(self.samples) // 4]
        return sum(before < 0 <= after for before, after in pairwise(middle)) * self.rate / len(middle)


def play(format_name, data):
    if format_name == "pcm":
        return Sound(array("h", data), 24000)
    if format_name != "wav":
        program = COMMANDS[format_name].split()[0]
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, f"in.{format_name}"), Path(folder, "out.wav")
            source.write_bytes(data)
            words = [word.format(input=source, output=output) for word in COMMANDS[format_name].split()]
            subprocess.run(words, check=True, capture_output=True)
            data = output.read_bytes()
    with wave.open(io.BytesIO(data)) as file:
        return Sound(array("h", file.readframes(file.getnframes()))[:: file.getnchannels()], file.getframerate())
