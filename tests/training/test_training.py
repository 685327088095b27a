import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import HUMAN

import earwitness
from earwitness.corpora.manifest import read_manifest, write_manifest
from earwitness.errors import DataError, UsageError
from earwitness.evaluation.calibration import Calibration
from earwitness.evaluation.metrics import auc
from earwitness.models.config import DetectorConfig
from earwitness.models.folder import read_model, write_model
from earwitness.networks.backbone import Backbone
from earwitness.training import loop
from earwitness.training.recipe import load_recipe
from earwitness.training.run import Run, train

SMALL = {"epochs": 2, "batch_size": 8, "encoder.depth": 2, "windows.samples": 19_200}


@pytest.fixture
def small(tiny_encoder):
    return SMALL | {"encoder.name": str(tiny_encoder()), "encoder.precision": "float32"}


@pytest.fixture
def trained(corpus, small, tmp_path):
    def run(name, output="model", **changes):
        recipe = load_recipe(name, small | changes)
        return train(recipe, [corpus / "train.csv"], corpus / "dev.csv", tmp_path / output)

    return run


def as_options(values):
    return [f"--set={key}={json.dumps(value)}" for key, value in values.items()]


def assert_same(one, other, tolerance=0):
    assert one.tensors.keys() == other.tensors.keys()
    for name, tensor in one.tensors.items():
        np.testing.assert_allclose(tensor, other.tensors[name], 0, tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("frozen-mhfa", "wavlm"),
        ("frozen-aasist", "w2v-bert"),
        ("wpt", "wav2vec2"),
        ("partial-finetune", "w2v-bert"),
        ("default-detector", "w2v-bert"),
    ],
)
def test_detect_scores_a_model_as_training_did(
    cli, corpus, small, tiny_encoder, tmp_path, name, kind
):
    options = as_options(small | {"encoder.name": str(tiny_encoder(kind)), "epochs": 1})
    if name == "default-detector":
        options += as_options({"calibration.channels": 0, "head.layers": []})
    data = "--train", corpus / "train.csv", "--dev", corpus / "dev.csv"
    assert cli("train", name, *data, "-o", tmp_path / "m", *options).status == 0
    files = {"config.json", "model.safetensors", "metrics.jsonl", "curves.png"}
    assert {path.name for path in (tmp_path / "m").iterdir()} == files
    assert (
        cli("detect", corpus / "dev.csv", "--model", tmp_path / "m", "-o", tmp_path / "s").status
        == 0
    )
    report = cli("evaluate", tmp_path / "s", "--key", corpus / "dev.csv", "--format", "json")
    logged = json.loads((tmp_path / "m/metrics.jsonl").read_text())
    assert json.loads(report.out)["eer"] == pytest.approx(logged["dev_eer"])


def test_adapting_on_a_few_clips_keeps_the_conditions_and_the_caution(trained, tmp_path):
    model = trained("default-detector", "first", **{"data.crops": 48})
    (member,) = model.config.detector.members
    adjustment = member.adjustment.model_copy(update={"offset": 0.5})
    detector = DetectorConfig(
        members=(member.model_copy(update={"adjustment": adjustment}),),
        calibration=Calibration(reject_below=-30, accept_above=20),
    )
    config = model.config.model_copy(update={"detector": detector})
    write_model(tmp_path / "base", replace(model, config=config))
    adapted = trained("adapt", **{"warm_start.model": str(tmp_path / "base")}).config.detector
    assert (adapted.calibration.reject_below, adapted.calibration.accept_above) == (-30, 20)
    assert adapted.members[0].adjustment == adjustment


def test_published_recipes_score_silence(trained, tmp_path):
    trained("frozen-mhfa", epochs=1)
    assert np.isfinite(earwitness.load(tmp_path / "model").detect((np.zeros(900), 16_000)).score)


def test_folds_give_an_ensemble_that_learns(corpus, small, tmp_path):
    changes = {"data.folds": 2, "epochs": 12, "head.layers": [], "optimiser.rate": 0.01}
    model = train(
        load_recipe("default-detector", small | changes), [corpus / "train.csv"], None, tmp_path
    )
    assert model.config.detector.members[0].network.heads == 2
    loaded = earwitness.load(tmp_path)
    scores = np.array([record.score for record in loaded.detect_many([corpus / "train.csv"])])
    human = np.array([clip.label == "bonafide" for clip in read_manifest(corpus / "train.csv")])
    assert auc(scores[human], scores[~human]) > 0.85


@pytest.mark.parametrize(
    ("name", "moving"),
    [("wpt", ("prompts.",)), ("partial-finetune", ("prompts.", "encoder.layers.1."))],
)
def test_frozen_weights_do_not_move(trained, monkeypatch, name, moving):
    built, construct = [], Backbone.__init__

    def noted(self, *arguments):
        construct(self, *arguments)
        built.append((self, {key: t.clone() for key, t in self.state_dict().items()}))

    monkeypatch.setattr(Backbone, "__init__", noted)
    model = trained(name, epochs=1, **{"encoder.tuned_layers": len(moving) - 1})
    backbone, before = built[-1]
    moved = {key for key, t in backbone.state_dict().items() if not torch.equal(t, before[key])}
    assert moved == {key for key in before if key.startswith(moving)}
    assert moved == set(model.under("detector.0.backbone."))


def test_the_seed_decides_the_result(trained):
    first = trained("wpt", "a", epochs=1)
    assert trained("wpt", "b", epochs=1).version == first.version
    other = trained("wpt", "c", epochs=1, seed=1)
    assert any(not np.array_equal(t, other.tensors[name]) for name, t in first.tensors.items())


@pytest.mark.parametrize(("name", "steps"), [("wpt", 4), ("frozen-mhfa", 3), ("frozen-mhfa", 5)])
def test_a_killed_run_resumes_to_the_same_result(trained, monkeypatch, tmp_path, name, steps):
    unbroken, taken, step = trained(name, "unbroken"), [], loop.Loop._step

    def counted(self, *batch):
        taken.append(self.state.position.step)
        if len(taken) == steps + 1:
            raise KeyboardInterrupt
        step(self, *batch)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Loop, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        trained(name)
    with pytest.raises(UsageError, match="unfinished run of another recipe"):
        trained(name, seed=7)
    assert_same(trained(name), unbroken)
    assert taken == [*range(steps + 1), *range(steps, 6)]
    logs = [(tmp_path / run / "metrics.jsonl").read_text() for run in ("model", "unbroken")]
    assert logs[0] == logs[1]


def test_a_run_does_not_resume_from_a_changed_starting_model(trained, tmp_path, monkeypatch):
    def killed(self, *_):
        self.state.write()
        raise KeyboardInterrupt

    trained("adapt", "start", **{"warm_start.model": None})
    start = {"warm_start.model": str(tmp_path / "start")}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Loop, "_step", killed)
        trained("adapt", **start)
    other = trained("adapt", "other", seed=7, **{"warm_start.model": None})
    write_model(tmp_path / "start", other, overwrite=True)
    with pytest.raises(UsageError, match="data or start"):
        trained("adapt", **start)


def test_a_run_replaces_no_figure_that_it_did_not_draw(trained, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/curves.png").write_text("mine")
    with pytest.raises(UsageError, match=r"curves\.png: exists already"):
        trained("frozen-mhfa")


# Without dropout, whose draws differ when a batch is split.
STEADY = {"head.kind": "pooled", "encoder.prompts.dropout": 0, "keep": "last", "batch_size": 23}


def test_accumulation_and_checkpointing_change_nothing(trained):
    saving = trained("wpt", "saving", **STEADY, accumulation=3, checkpointing=True)
    assert_same(saving, trained("wpt", **STEADY), 1e-5)


TORCHRUN_ON_LOOPBACK = """
import fcntl, socket, struct
from torch.distributed.run import main
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
main()
"""


@pytest.mark.parametrize("name", ["wpt", "frozen-mhfa"])
def test_two_processes_under_torchrun_agree_with_one(trained, corpus, small, tmp_path, name):
    steady = {key: v for key, v in STEADY.items() if name == "wpt" or "prompts" not in key}
    # torchrun's store listens on every interface, so it gets a network that has only loopback.
    isolated = "unshare", "--map-root-user", "--net"
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    subprocess.run(
        [
            *(*isolated, sys.executable, "-c", TORCHRUN_ON_LOOPBACK, "--nproc-per-node=2"),
            *(
                "--master-addr=127.0.0.1",
                "-m",
                "earwitness",
                "train",
                name,
            ),
            *("--train", corpus / "train.csv", "--dev", corpus / "dev.csv", "-o", tmp_path / "two"),
            *as_options(small | steady),
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=200,
    )
    assert_same(read_model(tmp_path / "two"), trained(name, **steady), 1e-5)


def test_a_warm_start_copies_only_the_fusion_block(trained, tmp_path):
    first = trained("frozen-mhfa", "first", epochs=1).under("detector.0.heads.0.fusion.")
    still = {"warm_start.model": str(tmp_path / "first"), "optimiser.fusion_rate": 1e-30}
    second = trained("frozen-aasist", epochs=1, **still).under("detector.0.heads.0.fusion.")
    assert first and all(np.allclose(tensor, second[name]) for name, tensor in first.items())


def test_the_best_epoch_is_kept(trained, monkeypatch):
    rates = iter([0.1, 0.4, 0.1])
    monkeypatch.setattr("earwitness.training.tasks.Task.error_rate", lambda *_: next(rates))
    assert_same(trained("frozen-mhfa", "two"), trained("frozen-mhfa", "one", epochs=1))


def test_a_finished_model_is_not_overwritten_unasked(trained, tmp_path):
    version = trained("frozen-mhfa", epochs=1).version
    with pytest.raises(UsageError, match="--overwrite"):
        trained("frozen-mhfa")
    assert read_model(tmp_path / "model").version == version


def test_speaker_fine_tuning_drops_its_classifier(trained, tmp_path):
    model = trained("speaker-finetune", epochs=1)
    assert all(name.startswith("speaker.backbone.encoder.") for name in model.tensors)
    vector = earwitness.load(tmp_path / "model").embed(HUMAN).vector
    assert vector.shape == (32,) and np.linalg.norm(vector) == pytest.approx(1)


def test_faults_in_the_data_are_named_before_training(corpus, small, tmp_path):
    clips, bad = read_manifest(corpus / "train.csv"), tmp_path / "bad.wav"
    bad.write_text("not audio")
    for listed, message in (
        ([*clips, replace(clips[0], path=tmp_path / "gone.wav")], r"missing.*gone\.wav"),
        ([*clips, replace(clips[0], path=bad)], r"bad\.wav"),
        ([clip for clip in clips if clip.label == "spoof"], "needs bonafide and spoof"),
    ):
        write_manifest(tmp_path / "m.csv", listed)
        with pytest.raises(DataError, match=message):
            train(
                load_recipe("wpt", small), [tmp_path / "m.csv"], corpus / "dev.csv", tmp_path / "o"
            )
    assert not (tmp_path / "o").exists()


def test_overlap_is_found_under_another_name(corpus, small, tmp_path, caplog):
    clips, dev = read_manifest(corpus / "train.csv"), read_manifest(corpus / "dev.csv")
    Run(load_recipe("frozen-mhfa", small), [clips], dev, torch.device("cpu")).check()
    assert "overlap" not in caplog.text
    dev.append(replace(clips[0], path=shutil.copy(clips[0].path, tmp_path / "copy.wav"), id="copy"))
    Run(load_recipe("frozen-mhfa", small), [clips], dev, torch.device("cpu")).check()
    assert "overlap in 1 clips" in caplog.text and "overlap in 1 speakers" in caplog.text
