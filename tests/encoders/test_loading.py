import dataclasses
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from earwitness.encoders.loading import load_encoder, resolve
from earwitness.errors import ModelError, UsageError
from earwitness.pretrained.catalogue import CATALOGUE, find

COMMIT = "ab" * 20


@pytest.fixture
def folder(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder("wav2vec2-base"), tmp_path / "encoder")


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def edit(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def test_short_names_and_hub_ids_mean_the_same():
    assert all(find(entry.hub_id.upper()) is entry for entry in CATALOGUE.values())
    source = resolve("w2v-bert-2.0")
    assert source == resolve("facebook/w2v-bert-2.0")
    assert (len(source.revision), source.layers, source.width) == (40, 24, 1024)


def test_resolving_imports_nothing_heavy(folder):
    code = (
        "import sys; from earwitness.pretrained.sources import resolve;"
        "resolve('w2v-bert-2.0'); resolve('xeus', sys.argv[1]); resolve(sys.argv[2]);"
        "assert not {'torch', 'transformers', 'huggingface_hub.utils'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, COMMIT, folder], check=True)


def test_a_folder_is_absolute_and_its_identity_follows_its_weights(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    source = resolve("encoder")
    assert dataclasses.astuple(source)[:5] == (str(folder), None, "wav2vec2", 4, 32)
    (folder / "notes.txt").touch()
    assert resolve("encoder") == source
    os.utime(folder / "model.safetensors", ns=(1, 1))
    assert resolve("encoder").identity != source.identity


def test_a_cached_hub_model_is_pinned_and_loads_offline(tiny_encoder, offline_cache):
    repository = offline_cache / "models--someone--model"
    shutil.copytree(tiny_encoder("wavlm"), repository / "snapshots" / COMMIT)
    for file in (f".no_exist/{COMMIT}/model.safetensors{end}" for end in ("", ".index.json")):
        (repository / file).parent.mkdir(parents=True, exist_ok=True)
        (repository / file).touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    source = resolve("someone/model")
    assert source.revision == COMMIT and source == resolve("someone/model", COMMIT)
    assert load_encoder(source, 2).depth == 2


def test_an_uncached_model_needs_the_network(offline_cache):
    with pytest.raises(ModelError, match=r"xls-r-300m: config\.json is not cached"):
        resolve("xls-r-300m")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(ModelError, match="nearest short name is 'wavlm-large'"):
        resolve("wavlm")


@pytest.mark.parametrize("depth", [0, 25])
def test_a_depth_out_of_range_is_refused(depth):
    with pytest.raises(UsageError, match=f"from 1 to 24, not {depth}"):
        load_encoder(resolve("w2v-bert-2.0"), depth)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "earwitness.encoders.wav2vec2", raising=False)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r"pip install .\.\[encoders\]"):
        load_encoder(resolve("mms-300m", COMMIT))


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        ("config.json", {"model_type": "bert"}, "'bert' is of no known family"),
        ("config.json", {"hidden_size": None}, "needs whole numbers"),
        ("config.json", {"num_attention_heads": 5}, "configuration cannot be built"),
        ("config.json", {"conv_dim": "wide"}, "configuration cannot be built"),
        ("config.json", {"num_hidden_layers": 5}, r"lack encoder\.layers\.4"),
        ("config.json", {"intermediate_size": 9}, "does not fit the configuration"),
        ("preprocessor_config.json", {"sampling_rate": 8000}, "takes 8000 Hz"),
    ],
)
def test_an_unfit_configuration_is_named(folder, file, values, message):
    edit(folder / file, **values)
    with pytest.raises(ModelError, match=message):
        load_encoder(resolve(str(folder)))


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json", "model.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"[1]", b"\xff\x00 damaged" * 9])
def test_a_missing_or_damaged_file_is_named(folder, file, content):
    (folder / file).unlink() if content is None else (folder / file).write_bytes(content)
    with pytest.raises(ModelError, match=file):
        load_encoder(resolve(str(folder)))


@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs", b"PK\x03\x04 cut"])
def test_a_pickle_may_hold_only_tensors(folder, content):
    (folder / "model.safetensors").unlink()
    file = folder / "pytorch_model.bin"
    torch.save({"path": folder}, file) if content is None else file.write_bytes(content)
    with pytest.raises(ModelError, match="damaged, or holds more than tensors"):
        load_encoder(resolve(str(folder)))


def test_only_the_kept_layers_need_weights(folder):
    file = folder / "model.safetensors"
    save_file({k: v.half() for k, v in load_file(file).items() if "layers.3.att" not in k}, file)
    assert load_encoder(resolve(str(folder)), 3)(torch.ones(1, 800))[2].dtype == torch.float32
    with pytest.raises(ModelError, match=r"lack encoder\.layers\.3"):
        load_encoder(resolve(str(folder)), 4)


def test_shards_stay_inside_their_folder(folder):
    (folder / "model.safetensors").unlink()
    index = {"weight_map": {"encoder.layer_norm.bias": "../other.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ModelError, match="not a plain file name"):
        load_encoder(resolve(str(folder)))


def test_a_dasheng_of_another_design_is_refused(tiny_encoder, tmp_path):
    config = shutil.copytree(tiny_encoder("dasheng"), tmp_path / "copy") / "config.json"
    sizes = json.loads(config.read_text())["encoder_kwargs"]
    edit(config, encoder_kwargs=sizes | {"init_values": 1e-5})
    with pytest.raises(ModelError, match="only init_values = None"):
        load_encoder(resolve(str(config.parent)))
