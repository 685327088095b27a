import numpy as np
import pytest

import earwitness
from earwitness.models.readings import unit


@pytest.fixture(scope="session")
def default():
    return earwitness.load()


@pytest.fixture
def gallery(default, tmp_path):
    return earwitness.Gallery(tmp_path / "voices.db", default)


@pytest.fixture(scope="session")
def made_up(default):
    """`made_up(person, take)` is an embedding; takes of one person are alike."""

    def embedding(person, take=0):
        noise = np.random.default_rng([person, take, 1]).normal(size=384)
        voice = 5 * np.random.default_rng(person).normal(size=128) + noise[:128]
        name, vector = f"{person}-{take}.wav", unit(np.r_[voice, 1e-3 * noise[128:]])
        head = default.stored.speaker_head
        return earwitness.Embedding(path=name, id=name, vector=vector, speech_seconds=9, head=head)

    return embedding
