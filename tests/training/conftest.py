import numpy as np
import pytest
from recordings import HUMAN, RATE, SYNTHETIC, speech, write

from earwitness.audio.degradations import at_speed
from earwitness.corpora.manifest import Clip, write_manifest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """`train.csv` (8 voices) and `dev.csv` (4), of three excerpts of the samples each."""
    folder, rng, clips = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0), []
    for voice in range(12):
        label, sample = [("bonafide", HUMAN), ("spoof", SYNTHETIC)][voice % 2]
        changed = at_speed(speech(sample), 0.85 + 0.03 * voice)
        for take in range(3):
            excerpt = changed[rng.integers(RATE // 3, 3 * RATE) :][: rng.integers(24_000, 32_000)]
            path = write(folder / f"{voice}-{take}.wav", excerpt)
            system = f"system-{voice}" if label == "spoof" else ""
            clips.append(Clip(path, path.name, label, f"voice-{voice}", system=system))
    write_manifest(folder / "train.csv", clips[:24])
    write_manifest(folder / "dev.csv", clips[24:])
    return folder
