"""Each recipe learns something that carries over to clips that it has not heard."""

import json

import numpy as np
import pytest
from recordings import RATE, SYNTHETIC, speech, write

from earwitness.audio.degradations import at_speed
from earwitness.corpora.manifest import Clip, read_manifest, write_manifest
from earwitness.training.recipe import load_recipe
from earwitness.training.run import train

SMALL = {"encoder.depth": 2, "windows.samples": 19_200, "batch_size": 8, "optimiser.rate": 3e-3}
SMALL |= {"epochs": 5, "keep": "last"}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    """Both classes have the same voices. A fake's level flutters, as no augmentation's does."""
    folder, rng, clips = tmp_path_factory.mktemp("lists"), np.random.default_rng(0), []
    for number in range(72):
        voice = number // 4
        sound = at_speed(speech(SYNTHETIC) if voice % 2 else speech(), 0.8 + 0.025 * voice)
        sound = sound[rng.integers(RATE // 3, 4 * RATE) :][:20_000]
        if number % 2:
            sound = sound * (0.03 + (np.arange(len(sound)) // 400 % 2))
        path = write(folder / f"{number}.wav", sound)
        clips.append(Clip(path, path.name, "spoof" if number % 2 else "bonafide", f"voice-{voice}"))
    write_manifest(folder / "train.csv", clips[:48])
    write_manifest(folder / "dev.csv", clips[48:])
    return [folder / "train.csv"], folder / "dev.csv"


def history(folder):
    return list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (name, "w2v-bert")
            for name in ("frozen-mhfa", "frozen-aasist", "wpt", "partial-finetune")
        ),
        ("wpt-xls-r", "wav2vec2"),
        ("xlsr-aasist", "wav2vec2"),
        ("frozen-dasheng", "dasheng"),
        ("frozen-qwen3-omni", "qwen3-omni"),
    ],
)
def test_a_detector_learns(lists, tiny_encoder, tmp_path, name, kind):
    longer = {"epochs": 14} if kind == "qwen3-omni" else {}  # its frames are 80 ms apart
    recipe = load_recipe(name, SMALL | longer | {"encoder.name": str(tiny_encoder(kind))})
    train(recipe, *lists, tmp_path)
    rows = history(tmp_path)
    assert rows[-1]["dev_eer"] <= 0.25 and rows[-1]["loss"] < 0.65


def test_batch_norms_keep_up_with_the_weights(lists, tiny_encoder, tmp_path):
    """With their running averages, this run's development EER is over 70 % in its second epoch."""
    settings = SMALL | {"encoder.name": str(tiny_encoder()), "epochs": 3, "warm_start.epochs": 5}
    train(load_recipe("frozen-aasist", settings), *lists, tmp_path)
    assert all(row["dev_eer"] <= 0.25 for row in history(tmp_path)[1:])


def test_speaker_tuning_learns(lists, tiny_encoder, tmp_path):
    settings = SMALL | {"encoder.name": str(tiny_encoder("wav2vec2")), "epochs": 12}
    voices = [Clip(c.path, c.id, speaker=c.label) for c in read_manifest(lists[0][0])]
    others = [Clip(c.path, c.id, speaker=c.label) for c in read_manifest(lists[1])]
    write_manifest(tmp_path / "a.csv", voices)
    write_manifest(tmp_path / "b.csv", others)
    train(
        load_recipe("speaker-finetune", settings),
        [tmp_path / "a.csv"],
        tmp_path / "b.csv",
        tmp_path,
    )
    assert history(tmp_path)[-1]["dev_eer"] <= 0.25


def test_a_run_that_stays_far_above_chance_says_so_and_its_model_still_starts_another(
    lists, tiny_encoder, tmp_path, caplog
):
    small = SMALL | {"encoder.name": str(tiny_encoder()), "epochs": 1}
    unscaled = {"head.fusion_norm": False, "head.cqcc_norm": False}
    train(load_recipe("frozen-mhfa", small | unscaled), *lists, tmp_path / "old")
    assert "frozen-mhfa has not learned" in caplog.text
    recipe = load_recipe("frozen-aasist", small | {"warm_start.model": str(tmp_path / "old")})
    head = train(recipe, *lists, tmp_path / "new").config.detector.members[0].network.head
    assert recipe.head.fusion_norm and not (head.fusion_norm or head.cqcc_norm)


def test_epochs_are_logged_for_tensorboard(cli, lists, tiny_encoder, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    small = SMALL | {"encoder.name": tiny_encoder(), "epochs": 2}
    options = ["--train", *lists[0], "--dev", lists[1], "-o", tmp_path / "model"]
    options += [f"--set={key}={value}" for key, value in small.items()]
    assert not cli("train", "frozen-mhfa", *options, "--tensorboard", tmp_path / "logs").status
    logged = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("loss/frozen-mhfa-1")
    losses = [row["loss"] for row in history(tmp_path / "model")]
    assert [one.value for one in logged] == pytest.approx(losses)
