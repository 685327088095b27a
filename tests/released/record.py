"""Writes what a release stores, for later releases to open. Never run it over `format-1/`.

    PYTHONPATH=<that release>/src python tests/released/record.py tests/released/<new folder>

The encoder is the tiny Dasheng of the tests, under a hub id. The audio is arithmetic.
"""

import json
import os
import shutil
import sys
import tempfile
import wave
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

FORMAT_1 = Path(__file__).resolve().with_name("format-1")  # written by commit 6a9bacc
ENCODER = Path(__file__).resolve().parents[1] / "encoders/dasheng"
REVISION = "0" * 40
COMMON = f"""
[set]
epochs = 1
keep = "last"
encoder = {{ name = "tests/tiny", revision = "{REVISION}", depth = 1, precision = "float32" }}
windows = {{ mode = "start", samples = 19200 }}
cache.folder = "features"
"""
SPECS = {
    "grid": f"""
train = "train.csv"
dev = "dev.csv"
test = "test.csv"
replicates = 20
{COMMON}
head.kind = "pooled"
optimiser.rate = 0.1
""",
    "transfer": f"""
kind = "transfer"
train = "voices.csv"
languages = ["es", "ca"]
draws = 1
design = {{ speakers = 2, clips = 2, test_speakers = 2, test_clips = 2 }}
{COMMON}
task = "speaker"
head = {{ kind = "pooled", outputs = 4 }}
""",
}


def write_clip(name, period, hiss):
    steps = np.arange(19_200, dtype=np.int64)
    samples = steps % period * 8000 // period + (steps**2 * period % 1009 - 504) * hiss
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


@contextmanager
def tiny_hub(folder):
    """Stands in for the hub, with the snapshot that `workshop` puts in `folder`."""
    from earwitness.pretrained import hub

    def locate(name, revision, filename):
        return path if (path := folder / "snapshots" / REVISION / filename).exists() else None

    def cached(name, filename, revision):
        return (path := locate(name, revision, filename)) and str(path)

    with (
        mock.patch.object(hub, "locate", locate),
        mock.patch("huggingface_hub.try_to_load_from_cache", cached),
    ):
        yield


@contextmanager
def workshop(folder):
    """Work in `folder`, which gets the encoder, audio, lists and specs."""
    shutil.copytree(ENCODER, folder / "snapshots" / REVISION)
    with chdir(folder), tiny_hub(folder):
        for number, name in enumerate(("train", "dev", "test")):
            rows = ["path,label,speaker"]
            for n in range(8):
                write_clip(f"{name}{n}.wav", 80 + 8 * number + n, n % 2 * 9)
                rows.append(f"{name}{n}.wav,{'spoof' if n % 2 else 'bonafide'},{name}{n // 2}")
            Path(f"{name}.csv").write_text("\n".join(rows))
        rows = ["path,speaker,language"]
        for n in range(24):
            write_clip(f"voice{n}.wav", 50 + n // 2 * 9, 1 + n % 2)
            rows.append(f"voice{n}.wav,s{n // 2},{'es' if n < 12 else 'ca'}")
        Path("voices.csv").write_text("\n".join(rows))
        for name, text in SPECS.items():
            Path(f"{name}.toml").write_text(text)
        yield


def run(command):
    from earwitness.cli.app import app_for

    assert not app_for(words := command.split())(words, standalone_mode=False), command


def record(target):
    import earwitness
    from earwitness.models.folder import read_model

    for name in SPECS:
        run(f"study {name}.toml -o {name}")
        unread = shutil.ignore_patterns("*.png", "*.html", "tables.*", ".lock")
        shutil.copytree(name, target / name, ignore=unread)
    (detector,) = Path("grid").glob("cells/*/model")
    Path("speaker.toml").write_text(SPECS["transfer"].partition("[set]")[2])
    run(f"train speaker.toml --train voices.csv --dev dev.csv --onto {detector} -o both")
    run("detect dev.csv --model both -o both.jsonl")
    run("calibrate both.jsonl --key dev.csv --model both -o calibrated")
    run("detect dev.csv --model calibrated -o calibrated.jsonl")
    members = "--dev both.jsonl,calibrated.jsonl --model both --model calibrated"
    run(f"fuse {members} --key dev.csv --method logistic --save fused")
    expected = {}
    for name in "calibrated", "fused":
        shutil.copytree(name, target / name)
        model = earwitness.load(name)
        scores = [one.score for one in model.detect_many(["test.csv"])]
        expected[name] = {"version": read_model(name).version, "scores": scores}
    for suffix in "safetensors", "npz":
        run(f"embed voice0.wav voice1.wav --model calibrated -o {target}/embeddings.{suffix}")
    trial = earwitness.load("calibrated").verify(["voice0.wav", "voice1.wav"], "voice2.wav")
    expected["speaker_score"] = trial.speaker_score
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    (target := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as scratch, workshop(Path(scratch)):
        os.environ["EARWITNESS_CACHE"] = scratch
        record(target)
