import wave
from typing import NamedTuple

import numpy as np
import pytest

from earwitness.tables import write_csv

RATE = 16_000


def write_voice(path, pitch_hz, hiss, seed):
    """1.3 s of a buzz in noise. Models here use windows that need no speech."""
    rng, times = np.random.default_rng(seed), np.arange(RATE * 13 // 10) / RATE
    buzz = sum(np.sin(2 * np.pi * pitch_hz * n * times) / n for n in range(1, 6))
    samples = buzz * np.sin(2 * np.pi * rng.uniform(1.9, 2.1) * times) ** 3
    samples += rng.normal(0, hiss, len(times))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 5000).astype("<i2").tobytes())


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path / "cache"))


class Lists(NamedTuple):
    train: object
    dev: object
    test: object
    other: object

    @property
    def options(self):
        return "--train", self.train, "--dev", self.dev, "--test", self.test


@pytest.fixture(scope="session")
def lists(tmp_path_factory):
    """Eight clips each, of which the fakes hiss."""
    folder = tmp_path_factory.mktemp("lists")
    corpora = ["asvspoof2019-la"] * 3 + ["asvspoof5"]
    for number, (name, corpus) in enumerate(zip(Lists._fields, corpora, strict=True)):
        rows = []
        for n in range(8):
            path, fake = f"{name}{n}.wav", n % 2
            write_voice(folder / path, 110 + 9 * n, 1 if fake else 0.001, [number, n])
            label, system = ("spoof", f"tts{n}") if fake else ("bonafide", "")
            rows.append([path, label, f"{name}{n}", system, corpus])
        write_csv(folder / f"{name}.csv", ["path", "label", "speaker", "system", "corpus"], rows)
    return Lists(*(folder / f"{name}.csv" for name in Lists._fields))


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """Six speakers in each of two languages, and three who speak both; three clips of each."""
    folder, rows = tmp_path_factory.mktemp("voices"), []
    speakers = [(f"{language}{n}", [language]) for language in ("es", "ca") for n in range(6)]
    speakers += [(f"both{n}", ["es", "ca"]) for n in range(3)]
    for number, (speaker, languages) in enumerate(speakers):
        for language in languages:
            for n in range(3):
                path = f"{speaker}-{language}-{n}.wav"
                hiss = 0.2 if language == "ca" else 0.02
                write_voice(folder / path, 100 + 11 * number, hiss, len(rows))
                rows.append([path, speaker, language])
    write_csv(folder / "voices.csv", ["path", "speaker", "language"], rows)
    return folder / "voices.csv"


@pytest.fixture
def quick(tiny_encoder):
    """Options that make any detection study small."""
    settings = [f"encoder.name={tiny_encoder()}", "windows.samples=19200", "replicates=20"]
    return [word for setting in settings for word in ("--set", setting)]


@pytest.fixture
def encoded(monkeypatch):
    """The number of windows in each batch that goes through an encoder."""
    from earwitness.networks.backbone import Backbone

    counts, forward = [], Backbone.forward

    def counting(self, groups, taps):
        counts.append(sum(map(len, groups)))
        return forward(self, groups, taps)

    monkeypatch.setattr(Backbone, "forward", counting)
    return counts


@pytest.fixture
def trained(monkeypatch):
    """The recipe of each training. Learning curves, which take longest, are not drawn."""
    from earwitness.training import history
    from earwitness.training.loop import Loop

    recipes, run = [], Loop.run

    def noting(self, report):
        recipes.append(self.recipe)
        return run(self, report)

    monkeypatch.setattr(Loop, "run", noting)
    monkeypatch.setattr(history, "draw_curves", lambda *_: None)
    return recipes


@pytest.fixture(scope="session")
def small_model(lists, voices, tiny_encoder, tmp_path_factory):
    """A folder with a detector and a speaker head."""
    from earwitness.training.recipe import Recipe
    from earwitness.training.run import train

    folder = tmp_path_factory.mktemp("model")
    common = {
        "epochs": 1,
        "encoder": {"name": str(tiny_encoder()), "depth": 1, "precision": "float32"},
        "windows": {"mode": "whole"},
        "cache": {"enabled": False},
    }
    train(Recipe(**common, head={"kind": "pooled"}), [lists.train], lists.dev, folder / "detector")
    speaker = Recipe(**common, task="speaker", keep="last", head={"kind": "mean"})
    train(speaker, [voices], None, folder / "both", onto=folder / "detector")
    return folder / "both"
