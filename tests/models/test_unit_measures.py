import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from earwitness.models.config import SpeakerConfig
from earwitness.models.readings import unit
from earwitness.models.speaker_scores import raw_scores
from earwitness.models.unit_measures import sketch
from earwitness.networks.heads.units import Novelty


@given(st.floats(0, 1), st.integers(0, 99))
def test_sketches_keep_the_cosine_of_their_inputs(cosine, seed):
    rng = np.random.default_rng(seed)
    one, other = rng.normal(size=(2, 16_384))
    inputs = np.stack([one, cosine * one + (1 - cosine**2) ** 0.5 * other])
    first, second = unit(sketch(inputs, rng.choice([-1, 1], (64, 256))))
    assert first @ second == pytest.approx(cosine, abs=0.25)


@pytest.mark.parametrize(("alike", "expected"), [(1, 0.6), (0.75, 0.7), (0.5, 0.8), (-1, 0.8)])
def test_unusual_likeness_counts_against_a_match_and_unlikeness_earns_nothing(alike, expected):
    network = {"encoder": {}, "windows": {}, "head": {"kind": "units", "sketch": 2}}
    other = [0.8, 0.6, 1e-3 * alike, 1e-3 * (1 - alike**2) ** 0.5]
    vectors, config = unit(np.array([[1, 0, 1e-3, 0], other])), {"network": network}
    scores = raw_scores(SpeakerConfig(**config, likeness=0.4), None, vectors, np.array([[0, 1]]))
    assert scores == pytest.approx([expected], abs=1e-4)


def test_trust_falls_for_a_lasting_offset_but_not_for_the_noise_of_a_short_window():
    torch.manual_seed(0)
    known = torch.randn(4, 512)

    def halves(count, noise=1.0, offset=0.0):
        return torch.randn(count, 4) @ known + offset + noise * torch.randn(2, count, 512)

    training, novelty = halves(800), Novelty(4, 512)
    novelty.fit(training.mean(0), *training)
    assert novelty(*halves(200)).mean() > 0.95
    assert novelty(*halves(200, noise=1.5)).median() == 1
    assert novelty(*halves(200, offset=torch.randn(512))).max() < 0.05
