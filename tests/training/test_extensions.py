"""The example of docs/extending.md, as a package with an entry point; and models on the hub."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from recordings import HUMAN
from safetensors.torch import save_file

import earwitness
from earwitness.errors import ModelError, UsageError
from earwitness.models.folder import SHIPPED
from earwitness.pretrained import hub
from earwitness.training.recipe import load_recipe

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()


def test_the_example_trains_and_scores_by_its_entry_point(corpus, tmp_path):
    code, _, recipe = re.findall(r"(?s)```\w+\n(.*?)```", PAGE)
    (about := tmp_path / "site/my_parts-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: my_parts\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[earwitness.extensions]\nmine = my_parts\n")
    (tmp_path / "site/my_parts.py").write_text(code)
    (tmp_path / "recipe.toml").write_text(recipe)
    (stack := tmp_path / "stack").mkdir()
    (stack / "config.json").write_text(
        json.dumps({"model_type": "stack", "layers": 1, "width": 64})
    )
    weights = {"layers.0.weight": torch.eye(64), "layers.0.bias": torch.zeros(64)}
    save_file(weights, stack / "model.safetensors")

    def run(*words):
        command, path = [sys.executable, "-m", "earwitness", *map(str, words)], tmp_path / "site"
        environment = os.environ | {"PYTHONPATH": str(path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    run(
        "train",
        "recipe.toml",
        "--train",
        corpus / "train.csv",
        "--dev",
        corpus / "dev.csv",
        "-o",
        "m",
    )
    assert json.loads(run("detect", HUMAN, "--model", "m"))["score"] is not None
    stored = (tmp_path / "m/config.json").read_text()
    assert '"filters": 16' in stored and "my_parts" not in stored
    with pytest.raises(ModelError, match="'stack' is of no known family"):
        earwitness.load(tmp_path / "m").detect(HUMAN)
    with pytest.raises(UsageError, match="no kind of head is called 'peaks'"):
        load_recipe(tmp_path / "recipe.toml")


def test_a_model_opens_from_the_hub_at_one_commit(tmp_path, monkeypatch):
    snapshot, asked = shutil.copytree(SHIPPED / "default", tmp_path / ("c" * 40)), []
    monkeypatch.setattr(hub, "locate", lambda *file: asked.append(file) or snapshot / file[2])
    monkeypatch.chdir(tmp_path)
    assert earwitness.load("owner/name@v1").version == earwitness.load().version
    assert asked == [
        ("owner/name", "v1", "config.json"),
        ("owner/name", "c" * 40, "model.safetensors"),
    ]
    (snapshot / "config.json").write_text('{"model_type": "wav2vec2"}')
    with pytest.raises(ModelError, match="no earwitness model"):
        earwitness.load("owner/name")
    (tmp_path / "owner").mkdir()
    with pytest.raises(UsageError, match="not a folder"):
        earwitness.load("owner/name")
    assert len(asked) == 3
