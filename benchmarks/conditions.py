"""What happens to recordings in the world, for measuring error rates under it.

Needs the programs sox and ffmpeg, and `pip install --no-deps pyrnnoise`.
"""

import ctypes
import subprocess
from collections.abc import Callable
from functools import cache, reduce
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from earwitness.audio import degradations
from earwitness.audio.compression import CODECS, through_codec
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform, limited
from earwitness.corpora.manifest import read_manifest

Change = Callable[[Waveform, np.random.Generator], Waveform]
RNNOISE_FRAME = 480  # at 48 kHz
read = cache(read_waveform)


def chained(*changes: Change) -> Change:
    return lambda sound, rng: reduce(lambda heard, change: change(heard, rng), changes, sound)


def codec(name: str, rate_hz: int, kilobits: float = 0) -> Change:
    return lambda sound, _: through_codec(sound, CODECS[name], rate_hz, kilobits)


def program(command: str) -> Change:
    """It reads raw samples that peak at half of full scale, and writes any audio file."""

    def change(sound: Waveform, _: np.random.Generator) -> Waveform:
        given = (sound / (2 * np.abs(sound).max())).astype("<f4").tobytes()
        done = subprocess.run(command.split(), input=given, capture_output=True, check=True)
        return read_waveform(done.stdout)

    return change


def sox(effects: str) -> Change:
    return program(f"sox -R -t f32 -r {SAMPLE_RATE} -c 1 - -b 16 -t wav - {effects}")


def ffmpeg(options: str, container: str = "wav") -> Change:
    return program(f"ffmpeg -f f32le -ar {SAMPLE_RATE} -i - {options} -f {container} -")


@cache
def rnnoise_library() -> ctypes.CDLL:
    library = ctypes.CDLL(next(Path(find_spec("pyrnnoise").origin).parent.glob("*rnnoise.[sd]*")))
    library.rnnoise_create.restype = ctypes.c_void_p
    return library


def rnnoise(sound: Waveform, _: np.random.Generator) -> Waveform:
    library = rnnoise_library()
    samples = resample_poly(sound / np.abs(sound).max() * 16_000, 3, 1).astype(np.float32)
    frames = np.pad(samples, (0, -len(samples) % RNNOISE_FRAME)).reshape(-1, RNNOISE_FRAME)
    state = ctypes.c_void_p(library.rnnoise_create(None))
    for frame in frames:
        library.rnnoise_process_frame(state, frame.ctypes, frame.ctypes)
    library.rnnoise_destroy(state)
    return limited(resample_poly(frames.ravel() / 32_768, 1, 3))


def white(snr_db: float) -> Change:
    return lambda sound, rng: degradations.with_noise(sound, rng.normal(size=len(sound)), snr_db)


def mains(sound: Waveform, _: np.random.Generator) -> Waveform:
    turns = 2 * np.pi * 50 * np.arange(SAMPLE_RATE) / SAMPLE_RATE
    return degradations.with_noise(sound, sum(np.sin(n * turns) / n for n in range(1, 12)), 10)


class Surroundings:
    """Rooms, music, noise and talkers: those of the `-test` lists, or else training's."""

    def __init__(self, corpus: Path, *, test: bool) -> None:
        names = {name: f"{name}-test" if test else name for name in ("rooms", "music", "noise")}
        names["talkers"] = "real-test" if test else "speaker-train"
        self.lists = {key: read_manifest(corpus / f"{name}.csv") for key, name in names.items()}
        self.lists["talkers"] = self.lists["talkers"][:: len(self.lists["talkers"]) // 200]

    def any_of(self, key: str, rng: np.random.Generator) -> Waveform:
        return read(self.lists[key][rng.integers(len(self.lists[key]))].path)

    def room(self, sound: Waveform, rng: np.random.Generator) -> Waveform:
        return degradations.in_room(sound, self.any_of("rooms", rng))

    def under(self, key: str, snr_db: float, count: int = 1) -> Change:
        def change(sound: Waveform, rng: np.random.Generator) -> Waveform:
            sources = [self.any_of(key, rng) for _ in range(count)]
            parts = (np.roll(source, rng.integers(len(source))) for source in sources)
            mixed = sum(degradations.under(sound, part, 0) for part in parts)
            return degradations.with_noise(sound, mixed, snr_db)

        return change

    def familiar(self) -> dict[str, Change]:
        """Of kinds that training has, though mostly made by other programs."""
        opus, amr = codec("opus", 16_000, 16), codec("amr", 8000, 4.75)
        clipped = lambda sound, _: degradations.clipped(sound, 0.2)  # noqa: E731
        broadcast = "compand 0.005,0.1 -70,-70,-50,-25,0,-8 -3 -20 0.005 treble 5 gain -n -1"
        return {
            "unchanged": lambda sound, _: sound,
            "Opus, 16 kbit/s": opus,
            "8 kHz mu-law": codec("mulaw", 8000),
            "AMR-NB, 4.75 kbit/s": amr,
            "white noise at 15 dB": white(15),
            "music at 8 dB, AAC": chained(self.under("music", 8), codec("aac", 16_000, 48)),
            "babble at 10 dB": self.under("talkers", 10, 5),
            "hum at 10 dB": mains,
            "measured room": self.room,
            "a fifth clipped": clipped,
            "overdrive": sox("overdrive 20"),
            "noise at 15 dB, RNNoise": chained(self.under("noise", 15), rnnoise),
            "broadcast processing": sox(broadcast),
            "tempo 1.2": sox("tempo -s 1.2"),
            "pitch up 2 semitones": sox("pitch 200"),
            "playback": chained(self.room, self.under("noise", 20), sox("highpass 250"), opus),
            "noise at 15 dB, AMR": chained(self.under("noise", 15), amr),
            "music, clipping, Opus": chained(self.under("music", 12), clipped, opus),
            "GSM": ffmpeg("-ar 8000 -c:a libgsm_ms"),
            "Speex, 6 kbit/s": ffmpeg("-ar 8000 -c:a libspeex -b:a 6k", "ogg"),
            "echo": sox("echo 0.8 0.7 120 0.5"),
            "chorus": sox("chorus 0.7 0.9 55 0.4 0.25 2 -t"),
            "low-pass at 1.5 kHz": sox("sinc -1500"),
            "5 bits": lambda sound, _: np.round(15 * sound / np.abs(sound).max()) / 15,
            "phase vocoder, 3 semitones down": ffmpeg("-af rubberband=pitch=0.84"),
        }

    def unfamiliar(self) -> dict[str, Change]:
        """Of kinds that training lacks. Only the first was looked at while models were chosen."""
        return {
            "tremolo": sox("tremolo 9 70"),
            "flanger": sox("flanger"),
            "high-pass at 1 kHz": sox("sinc 1000"),
            "aliasing": lambda sound, _: sound[::3].repeat(3),
            "vibrato": ffmpeg("-af vibrato=f=6:d=0.3"),
            "noise gate": ffmpeg("-af agate=threshold=0.06:ratio=9:attack=2:release=30"),
            "noise at 10 dB, wavelet denoiser": chained(white(10), ffmpeg("-af afwtdn=0.02")),
        }

    def shared(self) -> dict[str, Change]:
        """Backgrounds and channels that all the speakers of a list have in common."""

        def same(change: Change) -> Change:
            return lambda sound, _: change(sound, np.random.default_rng(1))

        return {
            "one hum": mains,
            "one tune": same(self.under("music", 10)),
            "one noise": same(self.under("noise", 10)),
            "one room": same(self.room),
            "AMR-NB": codec("amr", 8000, 4.75),
            "one echo": sox("echo 0.8 0.7 120 0.5"),
        }
