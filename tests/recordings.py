"""Audio for tests: the shipped samples, and files of any format made from them."""

import functools
import io
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

import earwitness
from earwitness.audio.decoding import read_waveform
from earwitness.audio.degradations import at_speed

SAMPLES = Path(earwitness.__file__).with_name("samples")
HUMAN, SYNTHETIC = SAMPLES / "human.flac", SAMPLES / "synthetic.flac"
RATE = 16_000


@functools.cache
def speech(path=HUMAN):
    waveform = read_waveform(path)
    waveform.flags.writeable = False
    return waveform


def tone(seconds, hertz=440):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * RATE)) / RATE)).astype("f4")


def write(path, waveform, codec="pcm_s16le", rate=RATE, form=None, video=False):
    """`waveform` is at 16 kHz, `[samples]` or `[channels, samples]`."""
    channels = np.atleast_2d(np.asarray(waveform, np.float32))
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(channels)]
    with av.open(str(path), "w", format=form) as container:
        if video:
            pictures = container.add_stream("mpeg4", 5, width=32, height=32)
        stream = container.add_stream(codec, rate, layout=layout)
        if video:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            container.mux([*pictures.encode(picture), *pictures.encode(None)])
        for start in range(0, channels.shape[1], RATE):
            block = channels[:, start : start + RATE].T.reshape(1, -1).copy()
            frame = av.AudioFrame.from_ndarray(block, "flt", layout)
            frame.sample_rate, frame.pts = RATE, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def _made_by(program, *arguments):
    """Gives the last argument, which is the file to write."""
    if not shutil.which(program):
        pytest.skip(f"needs {program} on PATH")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)
    return arguments[-1]


ffmpeg, sox = functools.partial(_made_by, "ffmpeg", "-y"), functools.partial(_made_by, "sox", "-D")


class Trickle(io.RawIOBase):
    """Cannot seek, and gives few bytes at a time."""

    def __init__(self, data, most=500, failure=None):
        self.data, self.most, self.failure = io.BytesIO(data), most, failure

    def readinto(self, buffer):
        count = self.data.readinto(memoryview(buffer)[: self.most])
        if not count and self.failure:
            raise self.failure
        return count


@functools.cache
def other_person():
    """The human sample, slowed until it is somebody else."""
    return at_speed(speech(), 0.72)[: 7 * RATE]


def in_turns(*sounds):
    """With half a second of quiet after each. Gives the sound, and when each part starts."""
    quiet = np.random.default_rng(0).normal(0, 1e-4, RATE // 2).astype("f4")
    starts = np.cumsum([0, *(len(sound) + len(quiet) for sound in sounds)]) / RATE
    return np.concatenate([part for sound in sounds for part in (sound, quiet)]), starts
