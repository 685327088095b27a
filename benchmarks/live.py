"""How many seconds of audio arrive between speech and the window that scores it.

    python benchmarks/live.py [RECORDING...]

The recordings (by default, the shipped samples) are joined into ten minutes of talk with seeded
pauses. The delay is counted in audio, so it depends on neither the encoder nor the machine.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import av
import numpy as np

import earwitness
from earwitness.audio.decoding import Recording, read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.audio.windows import windows
from earwitness.models.folder import read_model

SECONDS = 600
LONGEST_PAUSE_SECONDS = 3
CHUNK_SAMPLES = 320
FORMATS = {
    "wav": "pcm_s16le",
    "flac": "flac",
    "ogg": "libopus",
    "webm": "libopus",
    "mp3": "libmp3lame",
    "adts": "aac",
}


def talk(paths: list[Path]) -> Waveform:
    rng, clips, parts = np.random.default_rng(0), list(map(read_waveform, paths)), []
    while sum(map(len, parts)) < SECONDS * SAMPLE_RATE:
        pause = rng.normal(0, 1e-3, rng.integers(LONGEST_PAUSE_SECONDS * SAMPLE_RATE))
        parts += [clips[rng.integers(len(clips))], pause]
    return np.concatenate(parts)[: SECONDS * SAMPLE_RATE].astype(np.float32)


class Microphone:
    """Gives audio only when asked for it, and counts how much."""

    def __init__(self, sound: Waveform) -> None:
        self.sound, self.seconds = sound, 0.0

    def __iter__(self) -> Iterator[Waveform]:
        for chunk in self.sound.reshape(-1, CHUNK_SAMPLES):
            self.seconds += CHUNK_SAMPLES / SAMPLE_RATE
            yield chunk


class Encoded:
    """A pipe from an encoder with FFmpeg's defaults, which writes as soon as it can."""

    def __init__(self, microphone: Microphone, form: str) -> None:
        self.unread = bytearray()
        self.steps = self.encode(microphone, form)

    def encode(self, microphone: Microphone, form: str) -> Iterator[bool]:
        with av.open(self, "w", form, container_options={"flush_packets": "1"}) as container:
            stream = container.add_stream(FORMATS[form], SAMPLE_RATE, layout="mono")
            for number, chunk in enumerate(microphone):
                frame = av.AudioFrame.from_ndarray(chunk[None], "flt", "mono")
                frame.sample_rate, frame.pts = SAMPLE_RATE, number * CHUNK_SAMPLES
                container.mux(stream.encode(frame))
                yield True

    def seekable(self) -> bool:
        return False

    def write(self, data: bytes) -> int:
        self.unread += data
        return len(data)

    def read(self, size: int) -> bytes:
        while not self.unread and next(self.steps, False):
            pass
        data, self.unread = self.unread[:size], self.unread[size:]
        return bytes(data)


def report(name: str, sound: Waveform, connect: Callable[[Microphone], Iterable[Waveform]]) -> None:
    microphone, windowing = (
        Microphone(sound),
        read_model().config.detector.members[0].network.windows,
    )
    delays = np.array(
        [
            (microphone.seconds - window.end, microphone.seconds - window.start)
            for window in windows(connect(microphone), windowing)
        ]
    )
    figures = (f"{np.median(column):.1f} s, {column.max():.1f} s" for column in delays.T)
    print("", name, *figures, f"{delays[0, 1]:.1f} s", len(delays), "", sep=" | ")


def main() -> None:
    shipped = sorted(Path(earwitness.__file__).with_name("samples").glob("*.flac"))
    sound = talk(list(map(Path, sys.argv[1:])) or shipped)
    print(" | Input | From its end (median, most) | From its start | First window | Windows |")
    report("feed", sound, iter)
    for form in FORMATS:
        report(form, sound, lambda microphone, form=form: Recording(Encoded(microphone, form)))


if __name__ == "__main__":
    main()
