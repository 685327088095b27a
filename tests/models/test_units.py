import numpy as np
import pytest
import torch
import transformers
from recordings import RATE, speech

from earwitness.errors import UsageError
from earwitness.models.config import Member
from earwitness.models.detector_scores import member_score, window_scores
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.head_settings import UnitsSettings
from earwitness.models.readings import Readings
from earwitness.models.taps import Tap, whole_and_halves
from earwitness.networks.backbone import Backbone
from earwitness.networks.stored_heads import new_head


@torch.no_grad()
def test_units_are_transformers_activations_pooled_whole_and_by_halves(tiny_encoder):
    folder, waveform = str(tiny_encoder()), speech()[: RATE + 400]
    theirs, seen = transformers.Wav2Vec2BertModel.from_pretrained(folder), []
    for module in theirs.encoder.layers[1].ffn1, theirs.encoder.layers[1].ffn2:
        module.output_dense.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    backbone = Backbone(EncoderSettings(name=folder, precision="float32"), torch.device("cpu"))
    theirs(backbone.encoder.filterbank(torch.tensor(waveform)[None]))
    tap = Tap("units", (2,))
    groups = [torch.randn(2, 12_000), torch.tensor(waveform)[None]]
    _, found = backbone(groups, [tap])
    expected = torch.stack(
        [
            row
            for span in (slice(None), slice(25), slice(25, None))
            for units in seen
            for row in (units[span].mean(0), units[span].std(0, correction=0))
        ]
    )
    spans = whole_and_halves(found[tap], torch)[0]
    torch.testing.assert_close(spans.flatten(0, 1), expected, atol=1e-3, rtol=0)


def test_other_families_have_no_units(tiny_encoder):
    with pytest.raises(UsageError, match="needs W2V-BERT"):
        new_head(UnitsSettings(), EncoderSettings(name=str(tiny_encoder("wavlm"))))


def member(splice_prior):
    network = {"encoder": {}, "windows": {}, "head": {"kind": "units"}}
    return Member(network=network, splice_prior=splice_prior)


def test_a_fake_half_pulls_down_its_window_and_its_recording():
    raw, quality = np.full((15, 3), 6.0), np.tile([4.0, 8, 30], (15, 1))
    raw[7] = -2, -10, 6
    readings = Readings(raw, quality)
    windows = window_scores(member(0.2), raw, quality)
    assert windows[0] == pytest.approx(6)
    assert windows[7] == pytest.approx(-np.log(0.8 * np.exp(2) + 0.1 * np.exp([10, -6]).sum()))
    assert member_score(member(0.2), readings) == pytest.approx(-10 - np.log(0.2 / 30), abs=1e-3)
    assert member_score(member(0), readings) == pytest.approx(raw[:, 0].mean())


def test_a_short_window_is_not_halved():
    readings = Readings(np.array([[1.0, -9, 9]]), np.array([[2.0, 8, 30]]))
    assert member_score(member(0.2), readings) == pytest.approx(1)
