import numpy as np
import pytest

import earwitness
from earwitness.audio import compression
from earwitness.corpora.manifest import read_manifest
from earwitness.training.augmentation import Augmenter, AugmentSettings
from earwitness.training.plan import heard_through_channels
from earwitness.training.recipe import load_recipe
from earwitness.training.run import train
from earwitness.training.tasks import speaker_trials


def test_the_speaker_recipe_gives_a_head_that_verifies(corpus, tiny_encoder, tmp_path):
    changes = {"encoder.name": str(tiny_encoder()), "encoder.depth": 2, "data.crops": 3}
    changes |= {"head.outputs": 8, "head.sketch": 16, "calibration.channels": 2, "epochs": 1}
    lists = [corpus / "train.csv"], [corpus / "dev.csv", corpus / "train.csv"]
    assert train(load_recipe("default-speaker", changes), *lists, tmp_path).config.speaker.likeness
    voices = np.array([one.vector for one in earwitness.load(tmp_path).embed_many(lists[0])])
    assert voices.shape == (24, 8 + 16)
    cosines = voices @ voices.T
    same = np.equal.outer(*[np.arange(24) // 3] * 2)
    assert cosines[same & ~np.eye(24, dtype=bool)].mean() > cosines[~same].mean()


def test_strangers_are_tried_over_a_shared_channel_and_across_two(corpus):
    views = heard_through_channels(
        load_recipe("default-speaker"), read_manifest(corpus / "dev.csv")
    )
    pairs, target = speaker_trials(views)
    channels = {(views[a].channel, views[b].channel) for a, b in pairs[~target]}
    assert {(None, None), (3, 3), (None, 3)} <= channels
    assert all(views[a].clip != views[b].clip for a, b in pairs)


@pytest.mark.parametrize("name", ["default-detector", "default-speaker"])
def test_a_recipe_runs_without_music_talkers_or_programs(name, monkeypatch, caplog):
    monkeypatch.setattr(compression.shutil, "which", lambda _: None)
    used = Augmenter(load_recipe(name).augment).settings
    assert (used.music, used.babble) == (0, 0) and "amr" not in used.codecs
    assert "augment.tunes" in caplog.text and "sox" in caplog.text
    assert Augmenter(AugmentSettings()).settings == AugmentSettings()
