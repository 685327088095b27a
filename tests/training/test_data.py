from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recordings import RATE, speech, write

from earwitness.audio.windows import Windowing
from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.errors import DataError
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.taps import Tap
from earwitness.networks.backbone import Backbone
from earwitness.training.augmentation import Augmenter, AugmentSettings
from earwitness.training.cache import FeatureCache
from earwitness.training.checks import CUES, shortcuts
from earwitness.training.folds import assign_folds
from earwitness.training.loop import epoch_order
from earwitness.training.sampling import balanced, by_speaker
from earwitness.training.tasks import speaker_trials
from earwitness.training.views import View, Viewer

FRAMES, STATISTICS = Tap("frames", (2,)), Tap("statistics", (1,))


def listed(seed):
    rng = np.random.default_rng(seed)
    return [
        Clip(
            Path(str(n)),
            str(n),
            "spoof" if n < 100 else "bonafide",
            speaker=f"speaker-{rng.integers(30)}",
            system=f"system-{rng.integers(12)}" if n < 100 else "",
            columns={"session": str(rng.integers(40))},
        )
        for n in range(400)
    ]


@given(st.integers(0, 99), st.integers(2, 5))
def test_no_generator_or_speaker_is_in_two_folds(seed, folds):
    fold_of = assign_folds(listed(seed), folds)
    places = {(clip.system or clip.speaker, fold) for clip, fold in fold_of.items()}
    assert len(places) == len({name for name, _ in places})
    assert len({(clip.label, fold) for clip, fold in fold_of.items()}) == 2 * folds


def test_too_few_generators_are_refused():
    with pytest.raises(DataError, match="too few generators"):
        assign_folds([replace(clip, system="one") for clip in listed(0)], 2)


@given(st.integers(0, 99), st.integers(50, 400))
def test_draws_are_balanced_and_nested(seed, crops):
    views = balanced(listed(seed), crops, 6)
    counts = Counter(view.clip.label for view in views)
    assert all(abs(count - crops / 2) <= 12 for count in counts.values())
    assert len(set(views)) == len(views)
    assert set(views) <= set(balanced(listed(seed), crops + 100, 6))


def test_each_speaker_is_drawn_equally_at_each_speed():
    views = by_speaker(listed(0), 4, 2, (1.0, 1.1))
    assert set(Counter((view.clip.speaker, view.speed) for view in views).values()) == {4}


def test_trials_have_true_labels_and_cross_sessions():
    clips = listed(0)
    pairs, target = speaker_trials([View(clip) for clip in clips])
    assert 0 < target.sum() < len(target)
    for (a, b), same in zip(pairs, target, strict=True):
        assert (clips[a].speaker == clips[b].speaker) == same
        assert not (same and clips[a].columns == clips[b].columns)


def test_manifest_weights_set_how_often_a_clip_comes():
    counts = np.bincount(epoch_order([2] * 10 + [0.5] * 10, seed=1), minlength=20)
    assert set(counts[:10]) == {2} and sorted(counts[10:]) == [0] * 5 + [1] * 5


@pytest.mark.parametrize("cue", CUES)
def test_each_shortcut_is_noticed(tmp_path, cue):
    rng, clips = np.random.default_rng(0), []
    for n in range(24):
        sound, rate = speech()[rng.integers(RATE, 4 * RATE) :][: rng.integers(8000, 16_000)], RATE
        if n % 2:
            sound = {
                CUES[0]: np.pad(sound, (6000, 0)),
                "duration": np.tile(sound, 3),
                "loudness": sound / 20,
            }.get(cue, sound)
            rate = 22_050 if cue == "sample rate" else RATE
        path = write(tmp_path / f"{n}.wav", sound, rate=rate)
        clips.append(Clip(path, str(n), "spoof" if n % 2 else "bonafide"))
    assert shortcuts(clips)[cue] < 0.1


@pytest.fixture
def new_cache(tiny_encoder, tmp_path):
    def build(gigabytes=1, precision="float32", **augment):
        encoder = EncoderSettings(name=str(tiny_encoder()), precision=precision)
        viewer = Viewer(Windowing(), "random", Augmenter(AugmentSettings(**augment)))
        return FeatureCache(tmp_path / "features", gigabytes, encoder, viewer, torch.device("cpu"))

    return build


@pytest.fixture
def views(corpus):
    return [View(clip, 0) for clip in read_manifest(corpus / "train.csv")]


def test_the_cache_holds_the_encoders_output_and_encodes_once(new_cache, views, monkeypatch):
    cache = new_cache()
    cache.fill(views, [FRAMES, STATISTICS])
    window = torch.tensor(cache.viewer(views[0])[0])[None]
    layers = Backbone(cache.encoder, cache.device).encoder(window)
    key = cache.key(views[0])
    torch.testing.assert_close(cache.read(key, FRAMES)[0], layers[1][0].bfloat16())
    expected = torch.stack([layers[0][0].mean(0), layers[0][0].std(0, correction=0)])
    torch.testing.assert_close(cache.read(key, STATISTICS)[0], expected)
    monkeypatch.setattr(Backbone, "forward", lambda *_: pytest.fail("encoded again"))
    new_cache().fill(views, [STATISTICS])


def test_features_do_not_depend_on_what_is_encoded_beside_them(new_cache, views):
    cache = new_cache()
    windows = {view: speech()[RATE:][: 4000 + 777 * n] for n, view in enumerate(views)}
    cache.viewer = lambda view: [windows[view]]  # short, and quick to read, so that they queue
    for view, (beside,) in list(cache.encoded(views, [FRAMES, STATISTICS])):
        ((_, (alone,)),) = cache.encoded([view], [FRAMES, STATISTICS])
        assert all(torch.equal(beside[tap], alone[tap]) for tap in alone)


def test_keys_follow_content_preprocessing_and_precision(new_cache, views, tmp_path):
    view, copy = views[0], tmp_path / "copy.wav"
    moved = View(replace(view.clip, path=copy), 0)
    copy.write_bytes(view.clip.path.read_bytes())
    assert new_cache().key(moved) == new_cache().key(view)
    copy.write_bytes(views[1].clip.path.read_bytes())
    caches = new_cache(), new_cache(precision="bfloat16"), new_cache(noise=0.5)
    others = moved, replace(view, copy=1), replace(view, copy=None)
    assert len({*(cache.key(view) for cache in caches), *map(caches[0].key, others)}) == 6


def test_the_cap_evicts_the_oldest_and_refuses_what_cannot_fit(new_cache, views):
    def size():
        return sum(path.stat().st_size for path in cache.folder.rglob("*.features"))

    cache = new_cache()
    cache.fill(views[:8], [FRAMES])
    cache = new_cache(gigabytes=2.4 * size() / 1e9)
    for part in views[8:16], views[16:]:
        cache.fill(part, [FRAMES])
    assert size() <= cache.cap_gb * 1e9
    held = [cache.path(cache.key(view), FRAMES).exists() for view in views]
    assert all(held[8:]) and not all(held[:8])
    with pytest.raises(DataError, match=r"need about.*cache\.gigabytes"):
        cache.fill(views, [FRAMES])
