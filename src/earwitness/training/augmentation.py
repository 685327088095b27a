"""Random channels for training clips. Each step is taken with its own probability."""

import hashlib
import logging
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from earwitness.audio import degradations, processing
from earwitness.audio.compression import CODECS, program_missing_for, through_codec
from earwitness.audio.decoding import read_waveform
from earwitness.audio.rawboost import rawboost
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import read_manifest
from earwitness.settings import Settings, added

log = logging.getLogger("earwitness")
Probability = Annotated[float, Field(ge=0, le=1)]
CodecName = Literal[
    "opus",
    "opus-narrow",
    "mp3",
    "aac",
    "mulaw",
    "alaw",
    "g722",
    "g726",
    "g726-low",
    "g723",
    "amr",
    "gsm",
    "speex",
]
STEPS = (
    *("speed", "tempo", "pitch", "effort", "stretch"),
    *("room", "noise", "music", "babble", "hum", "suppress", "band_limit", "denoise"),
    *("equalise", "broadcast", "echo", "clip", "quantise", "muffle", "playback"),
    *("rawboost", "loss", "codec"),
)
"""In order. Each is a key of the settings, and a method of `Augmenter`."""
ALWAYS_DRAWN = {"speed", "room", "noise", "band_limit", "denoise", "rawboost", "codec"}
"""These use a random number even when they are off. Stored studies depend on that sequence."""
MANIFESTS = ("rooms", "noises", "tunes", "talkers")
MOST_TALKERS = 400
_read_cached = lru_cache(1024)(read_waveform)


class AugmentSettings(Settings):
    speed: Probability = 0
    speed_range: tuple[Annotated[float, Field(ge=0.5)], Annotated[float, Field(le=2)]] = (0.9, 1.1)
    room: Probability = 0
    rooms: Path | None = None
    """A manifest of room responses, used beside simulated ones."""
    noise: Probability = 0
    noises: Path | None = None
    """A manifest of noise recordings, used beside coloured noise."""
    snr_db: tuple[float, float] = (8, 35)
    band_limit: Probability = 0
    denoise: Probability = 0
    rawboost: Probability = 0
    rawboost_mode: int = Field(5, ge=1, le=8)
    codec: Probability = 0
    codecs: tuple[CodecName, ...] = Field(("opus", "mp3", "aac", "mulaw"), min_length=1)
    """Drawn evenly, so a name may be repeated to weight it."""
    tempo: Probability = added(0)
    pitch: Probability = added(0)
    stretch: Probability = added(0)
    echo: Probability = added(0)
    quantise: Probability = added(0)
    muffle: Probability = added(0)
    effort: Probability = added(0)
    music: Probability = added(0)
    tunes: Path | None = added(None)
    """A manifest of instrumental music, which `music` needs."""
    babble: Probability = added(0)
    talkers: Path | None = added(None)
    """A manifest of speech, which `babble` needs."""
    hum: Probability = added(0)
    suppress: Probability = added(0)
    equalise: Probability = added(0)
    broadcast: Probability = added(0)
    clip: Probability = added(0)
    playback: Probability = added(0)
    loss: Probability = added(0)


def _possible(settings: AugmentSettings) -> AugmentSettings:
    """Without what lacks its recordings or its program, so that built-in recipes run anywhere."""
    changes: dict[str, object] = {}
    for step, key in ("music", "tunes"), ("babble", "talkers"):
        if getattr(settings, step) and not getattr(settings, key):
            log.warning("augment.%s is left out: it needs a manifest in augment.%s", step, key)
            changes[step] = 0
    missing = {name: program_missing_for(name) for name in settings.codecs}
    if settings.codec and (kept := tuple(name for name in settings.codecs if not missing[name])):
        for name in sorted(set(settings.codecs) - set(kept)):
            log.warning("The codec %s is left out: it needs the program %s", name, missing[name])
        changes["codecs"] = kept
    return settings.model_copy(update=changes)


def _between(bounds: tuple[float, float], rng: Generator) -> float:
    return rng.uniform(min(bounds), max(bounds))


class Augmenter:
    def __init__(self, settings: AugmentSettings) -> None:
        self.settings = settings = _possible(settings)
        self._files: dict[str, list[Path]] = {}
        for key in MANIFESTS:
            manifest = getattr(settings, key)
            clips = read_manifest(manifest, labels=False) if manifest else []
            step = len(clips) // MOST_TALKERS + 1 if key == "talkers" else 1
            self._files[key] = [clip.path for clip in clips[::step]]

    @cached_property
    def identity(self) -> str:
        """Changes with the settings, and with the content of the recordings that they name."""
        digest = hashlib.sha256(self.settings.model_dump_json(exclude={*MANIFESTS}).encode())
        for key, paths in self._files.items():
            if paths or key in MANIFESTS[:2]:
                sums = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
                digest.update(str(sums).encode())
        return digest.hexdigest()

    def __call__(self, waveform: Waveform, rng: Generator | int) -> Waveform:
        """Given a number for `rng`, every waveform goes through that same channel."""
        for number, name in enumerate(STEPS):
            own = np.random.default_rng([rng, number]) if isinstance(rng, int) else rng
            chance = getattr(self.settings, name)
            if (chance or name in ALWAYS_DRAWN) and own.random() < chance:
                step: Callable[[Waveform, Generator], Waveform] = getattr(self, f"_{name}")
                waveform = step(waveform, own)
        return waveform

    def _speed(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.at_speed(waveform, _between(self.settings.speed_range, rng))

    def _tempo(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.at_tempo(waveform, rng.uniform(0.75, 1.35))

    def _pitch(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.at_pitch(waveform, _between(self.settings.speed_range, rng))

    def _effort(self, waveform: Waveform, rng: Generator) -> Waveform:
        raised = rng.uniform(-0.5, 1)
        tilt_db = 10 * raised + rng.normal(0, 3)
        return processing.with_effort(waveform, 1.65**raised, tilt_db)

    def _stretch(self, waveform: Waveform, rng: Generator) -> Waveform:
        factor = rng.uniform(0.75, 1.3)
        longer = processing.stretched(waveform, factor)
        return degradations.at_speed(longer, factor) if rng.random() < 0.6 else longer

    def _room(self, waveform: Waveform, rng: Generator) -> Waveform:
        if (rooms := self._files["rooms"]) and rng.random() < 0.75:
            response = _read_cached(rooms[rng.integers(len(rooms))])
        else:
            response = degradations.room_response(rng.uniform(0.15, 0.9), rng.uniform(-3, 15), rng)
        return degradations.in_room(waveform, response)

    def _noise(self, waveform: Waveform, rng: Generator) -> Waveform:
        noise = self._any_noise(len(waveform), rng)
        return degradations.with_noise(waveform, noise, _between(self.settings.snr_db, rng))

    def _music(self, waveform: Waveform, rng: Generator) -> Waveform:
        snr_db, speed = rng.uniform(2, 24), rng.uniform(0.7, 1.4)  # other keys make other tunes
        tune = degradations.at_speed(self._excerpt("tunes", 2 * len(waveform), rng), speed)
        return degradations.with_noise(waveform, tune, snr_db)

    def _babble(self, waveform: Waveform, rng: Generator) -> Waveform:
        snr_db = rng.uniform(7, 24)
        voices = [self._excerpt("talkers", len(waveform), rng) for _ in range(rng.integers(2, 9))]
        crowd = np.sum([degradations.under(waveform, voice, 0) for voice in voices], 0)
        return degradations.with_noise(waveform, crowd, snr_db)

    def _hum(self, waveform: Waveform, rng: Generator) -> Waveform:
        hum = degradations.hum(len(waveform), rng)
        return degradations.with_noise(waveform, hum, rng.uniform(4, 28))

    def _suppress(self, waveform: Waveform, rng: Generator) -> Waveform:
        snr_db = rng.uniform(3, 30)
        noise = degradations.under(waveform, self._any_noise(len(waveform), rng), snr_db)
        return processing.suppressed(waveform, waveform + noise, rng)

    def _band_limit(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.band_limited(waveform, rng.uniform(20, 300), rng.uniform(3400, 7800))

    def _denoise(self, waveform: Waveform, rng: Generator) -> Waveform:
        return processing.denoised(waveform, rng.uniform(1, 4), rng.uniform(-25, -8))

    def _equalise(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.equalised(waveform, rng.uniform(3, 10), rng)

    def _broadcast(self, waveform: Waveform, rng: Generator) -> Waveform:
        shape = int(rng.integers(1, 6)), rng.uniform(2, 12), rng.uniform(15, 45)
        return degradations.clipped(processing.compressed(waveform, *shape), rng.uniform(0, 0.004))

    def _echo(self, waveform: Waveform, rng: Generator) -> Waveform:
        turns = 2 * np.pi * rng.uniform(0.1, 1) * np.arange(len(waveform)) / SAMPLE_RATE
        wavering = rng.integers(2) * rng.uniform(0, 0.002) * np.sin(turns)
        delay = 10 ** rng.uniform(-2.3, -0.5)
        return degradations.with_echo(waveform, rng.uniform(0.15, 0.7), delay + wavering)

    def _quantise(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.quantised(waveform, rng.uniform(4.5, 9))

    def _muffle(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.band_limited(waveform, 20, rng.uniform(1200, 3400))

    def _clip(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.clipped(waveform, 0.45 * rng.random() ** 2, soft=rng.random() < 0.4)

    def _playback(self, waveform: Waveform, rng: Generator) -> Waveform:
        """A small loudspeaker, a room and its noise."""
        band, drive = (rng.uniform(80, 450), rng.uniform(4500, 8000)), 0.03 * rng.random() ** 3
        played = degradations.clipped(degradations.band_limited(waveform, *band), drive, soft=True)
        heard, snr_db = self._room(self._equalise(played, rng), rng), rng.uniform(14, 35)
        return degradations.with_noise(heard, self._any_noise(len(heard), rng), snr_db)

    def _rawboost(self, waveform: Waveform, rng: Generator) -> Waveform:
        return rawboost(waveform, self.settings.rawboost_mode, rng)

    def _loss(self, waveform: Waveform, rng: Generator) -> Waveform:
        return degradations.with_losses(waveform, rng.uniform(0.01, 0.12), rng)

    def _codec(self, waveform: Waveform, rng: Generator) -> Waveform:
        codec = CODECS[rng.choice(self.settings.codecs)]
        rate_hz, kilobits = int(rng.choice(codec.rates_hz)), float(rng.choice(codec.kilobits))
        return through_codec(waveform, codec, rate_hz, kilobits)

    def _any_noise(self, samples: int, rng: Generator) -> Waveform:
        if (noises := self._files["noises"]) and rng.random() < 0.5:
            noise = _read_cached(noises[rng.integers(len(noises))])
            return np.roll(noise, rng.integers(max(1, len(noise))))
        return degradations.coloured_noise(samples, max(0, rng.uniform(-0.7, 2)), rng)

    def _excerpt(self, key: str, samples: int, rng: Generator) -> Waveform:
        sound = _read_cached(self._files[key][rng.integers(len(self._files[key]))])
        return sound.take(np.arange(samples) + rng.integers(len(sound)), mode="wrap")
