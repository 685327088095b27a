"""From a short name, hub id or folder to exactly one set of weights."""

import difflib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earwitness.errors import ModelError
from earwitness.extensions import registered
from earwitness.pretrained.catalogue import CATALOGUE, Family, find
from earwitness.pretrained.conformer import SIZES
from earwitness.pretrained.hub import first_of, is_commit, read_config

CONFIG_FILES = ("config.json", "model/config.yaml")
CHECKPOINT_SUFFIXES = {".bin", ".json", ".pth", ".safetensors", ".yaml"}


@dataclass(frozen=True)
class EncoderSource:
    name: str
    """A hub id, or an absolute folder."""
    revision: str | None
    """A commit hash; `None` for a folder."""
    family: str
    """One of the catalogue's, or a registered model type."""
    layers: int
    """The full depth."""
    width: int
    units: int
    """Hidden units in a feed-forward module; 0 where a head cannot read them."""
    has_graph: bool
    """Whether it has the sizes of the published W2V-BERT, for which ONNX graphs are shipped."""
    identity: str
    """Changes whenever the weights do."""


def resolve(name: str, revision: str | None = None) -> EncoderSource:
    """Pin down which weights `name` means, without loading them."""
    if entry := find(name):
        revision = revision or entry.revision
        if not is_commit(revision):
            revision = _commit(_config_file(entry.hub_id, revision))
        name = entry.hub_id
        shape: tuple[str, int, int, int, bool]
        shape = entry.family, entry.layers, entry.width, entry.units, entry.family == "w2v-bert"
    elif (folder := Path(name).expanduser().resolve()).is_dir():
        shape = _describe(_config_file(str(folder), None))
        return EncoderSource(str(folder), None, *shape, f"{folder}@{_stamp(folder)}")
    elif name.count("/") == 1 and not name.startswith((".", "/", "~")):
        config = _config_file(name, revision)
        revision, shape = _commit(config), _describe(config)
    else:
        (nearest,) = difflib.get_close_matches(name, CATALOGUE, 1, cutoff=0)
        raise ModelError(f"{name}: not a folder or a hub id; the nearest short name is {nearest!r}")
    return EncoderSource(name, revision, *shape, f"{name}@{revision}")


def _config_file(name: str, revision: str | None) -> Path:
    entry = find(name)
    filenames = CONFIG_FILES[1:] if entry and entry.family == "xeus" else CONFIG_FILES
    if path := first_of(name, revision, filenames):
        return path
    raise ModelError(f"{name}: not an encoder, as it has no {' or '.join(CONFIG_FILES)}")


def _commit(cached: Path) -> str:
    """The hub's cache keeps a file under `snapshots/<commit>/`."""
    return next(folder.name for folder in cached.parents if folder.parent.name == "snapshots")


def _stamp(folder: Path) -> str:
    files = sorted([*folder.glob("*"), *folder.glob("model/*")])
    states = [(f.name, f.stat()) for f in files if f.suffix in CHECKPOINT_SUFFIXES]
    changes = [(name, state.st_size, state.st_mtime_ns) for name, state in states]
    return hashlib.sha256(repr(changes).encode()).hexdigest()


def _describe(path: Path) -> tuple[str, int, int, int, bool]:
    """The fields of an `EncoderSource` that a configuration file gives."""
    config = read_config(path)
    family: Family
    table: Any
    match kind := config.get("model_type", config.get("encoder")):
        case "wav2vec2-bert":
            family, table, keys = "w2v-bert", config, ("num_hidden_layers", "hidden_size")
        case "wav2vec2" | "hubert" | "wavlm":
            family, table, keys = "wav2vec2", config, ("num_hidden_layers", "hidden_size")
        case "e_branchformer":
            family, table, keys = "xeus", config.get("encoder_conf"), ("num_blocks", "output_size")
        case "dasheng":
            family, table, keys = "dasheng", config.get("encoder_kwargs"), ("depth", "embed_dim")
        case "qwen3_omni_moe" | "qwen3_omni_moe_audio_encoder":
            table = config.get("thinker_config", {}).get("audio_config", config)
            family, keys = "qwen3-omni", ("encoder_layers", "d_model")
        case str() if kind in registered("encoder"):
            layers, width = registered("encoder")[kind].sizes(config)
            return f"registered {kind}", layers, width, 0, False
        case _:
            families = ", ".join(dict.fromkeys(entry.family for entry in CATALOGUE.values()))
            raise ModelError(f"{path}: the model type {kind!r} is of no known family ({families})")
    if not isinstance(table, dict) or not all(isinstance(table.get(key), int) for key in keys):
        raise ModelError(f"{path}: needs whole numbers for {' and '.join(keys)}")
    units = table.get("intermediate_size", 0) if family == "w2v-bert" else 0
    return family, table[keys[0]], table[keys[1]], units, SIZES.items() <= config.items()
