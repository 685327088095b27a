"""Reads and writes model folders: `config.json` and `model.safetensors`."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from earwitness.errors import DAMAGE, ModelError, UsageError
from earwitness.files import checksum, naming, replacing, sync
from earwitness.models.config import FORMAT, Member, ModelConfig, NetworkConfig, SpeakerConfig
from earwitness.models.readings import MEASURES
from earwitness.models.speaker_scores import pair_measures
from earwitness.pretrained import hub

SHIPPED = Path(__file__).with_name("shipped")
CONFIG_FILE, WEIGHTS_FILE, ONNX_FILE = "config.json", "model.safetensors", "speaker.onnx"
INCOMING = ".incoming"  # a whole new model, whose files are on their way into the folder
LARGEST_NUMBER = 1e100
SMALL_SIZE, FEW_HEADS = 16_384, 256  # harmless to build, even if no weights bear them out
HUB_ID = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)(?:@([\w.-]+))?", re.ASCII)
POVEY_MODELS = re.compile("campplus|eres2net", re.IGNORECASE)  # WeSpeaker's names for 3D-Speaker's
Tensors = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredModel:
    config: ModelConfig
    tensors: Tensors = field(repr=False)
    onnx: bytes = field(default=b"", repr=False)

    @cached_property
    def version(self) -> str:
        """The name and a digest of everything that a score depends on, as records show it."""
        settings = self.config.model_dump(mode="json", exclude_defaults=True)
        return f"{self.config.name}@{digest(settings, self.tensors, self.onnx)}"

    @cached_property
    def speaker_head(self) -> str:
        """A digest of all that an embedding depends on. Calibrating or fusing leaves it alone."""
        network = self.config.speaker and self.config.speaker.network
        if not isinstance(network, NetworkConfig):
            taper = self.config.speaker and self.config.speaker.taper
            return digest([network, taper] if taper == "povey" else network, {}, self.onnx)
        unused: Any = {"recipe": True, "encoder": {"precision"}}
        settings = network.model_dump(mode="json", exclude_defaults=True, exclude=unused)
        return digest(settings, self.under("speaker."))

    def under(self, prefix: str) -> Tensors:
        """The tensors whose names start with `prefix`, without it."""
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def completed_by(self, other: "StoredModel") -> "StoredModel":
        """With the detector or the speaker head of `other`, where this model has none."""
        model = self
        for half in ("detector", "speaker"):
            if getattr(self.config, half) is None:
                model = replace(
                    model,
                    config=model.config.model_copy(update={half: getattr(other.config, half)}),
                    tensors={**model.tensors, **prefixed(f"{half}.", other.under(f"{half}."))},
                    onnx=other.onnx if half == "speaker" else model.onnx,
                )
        return model


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def digest(settings: object, tensors: Tensors, extra: bytes = b"") -> str:
    hashed = hashlib.sha256(json.dumps(settings, sort_keys=True).encode() + extra)
    for name in sorted(tensors):
        hashed.update(name.encode() + tensors[name].tobytes())
    return hashed.hexdigest()[:10]


def read_model(name: str | Path = "default") -> StoredModel:
    """A shipped model by name, a model folder, a hub id, or a WeSpeaker `.onnx` file."""
    shipped = {folder.name: folder for folder in SHIPPED.glob("*")}
    folder = shipped.get(name) if isinstance(name, str) else None
    folder = folder or _on_the_hub(name) or Path(name)
    if folder.suffix.lower() == ".onnx" and folder.is_file():
        taper: Any = "povey" if POVEY_MODELS.search(folder.stem) else "hamming"
        config = ModelConfig(name=folder.stem, speaker=SpeakerConfig(network="onnx", taper=taper))
        return StoredModel(config, {}, folder.read_bytes())
    if not (path := _current(folder, CONFIG_FILE)).is_file():
        raise UsageError(f"{name}: not a folder with a {CONFIG_FILE}, nor one of {list(shipped)}")
    try:
        data = json.loads(path.read_bytes(), parse_float=_bounded)
        found = data.get("format") if isinstance(data, dict) else None
        if found != FORMAT:
            newer = isinstance(found, int) and found > FORMAT
            raise ValueError("it needs a newer earwitness" if newer else "it has no known format")
        config = ModelConfig.parse(data, path)
        config.model_dump_json()  # refuses text that is not valid Unicode
        path = _current(folder, WEIGHTS_FILE)
        tensors = load(path.read_bytes())
        with safe_open(path, "np") as file:
            checksums = file.metadata() or {}  # models of release 0.2.0 have none
        _require_checksum(checksums.get(WEIGHTS_FILE), *_in_order(tensors))
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("some weights are not finite")
        path = _current(folder, CONFIG_FILE)
        _require_fit(config, tensors)
        path = _current(folder, ONNX_FILE)
        onnx = path.read_bytes() if config.speaker and config.speaker.network == "onnx" else b""
        _require_checksum(checksums.get(ONNX_FILE), onnx)
    except UsageError as error:
        raise ModelError(str(error)) from None
    except (*DAMAGE, SafetensorError) as error:
        raise ModelError(f"{path}: cannot be read as a model: {error}") from None
    return StoredModel(config, tensors, onnx)


def _on_the_hub(name: str | Path) -> Path | None:
    """The folder of `owner/name` or `owner/name@revision`, unless `owner` is a folder here."""
    parts = HUB_ID.fullmatch(name) if isinstance(name, str) else None
    if not parts or Path(parts[1]).exists() or parts[2].lower().endswith(".onnx"):
        return None
    repository = f"{parts[1]}/{parts[2]}"
    folder = hub.require(repository, parts[3], CONFIG_FILE).parent
    config = hub.read_config(folder / CONFIG_FILE)
    if not config.keys() >= {"format", "name"}:  # before an encoder's gigabytes are fetched
        raise ModelError(f"{name}: is on the hub, but is no earwitness model")
    is_onnx = (
        isinstance(speaker := config.get("speaker"), dict) and speaker.get("network") == "onnx"
    )
    for filename in WEIGHTS_FILE, *[ONNX_FILE] * is_onnx:
        hub.require(repository, folder.name, filename)  # a snapshot is named by its commit
    return folder


@cache
def default_model() -> StoredModel:
    return read_model()


def _in_order(tensors: Tensors) -> list[NDArray[Any]]:
    return [tensors[name] for name in sorted(tensors)]


def _require_checksum(written: str | None, *content: object) -> None:
    if written and written != checksum(*content):
        raise ValueError("it has changed since it was written; restore it from a copy")


def _bounded(text: str) -> float:
    if abs(number := float(text)) > LARGEST_NUMBER:
        raise ValueError(f"{text} is as good as infinite")
    return number


def _require_fit(config: ModelConfig, tensors: Tensors) -> None:
    """Refuse what would exhaust memory when the heads are built, or fail only once audio comes."""
    parts: list[tuple[Member | SpeakerConfig, Collection[str]]] = [
        (member, MEASURES) for member in (config.detector.members if config.detector else ())
    ]
    if config.speaker:
        parts.append((config.speaker, pair_measures(np.ones(1), np.zeros((1, 2), int))))
    largest = max([SMALL_SIZE, *(tensor.size for tensor in tensors.values())])
    for part, measures in parts:
        if unknown := part.adjustment.conditions.keys() - set(measures):
            raise ValueError(f"it allows for an unknown condition, {min(unknown)!r}")
        if not isinstance(network := part.network, NetworkConfig):
            continue
        sizes = [size for _, size in network.head if isinstance(size, int)]
        if max(sizes, default=0) > largest or network.heads > max(FEW_HEADS, len(tensors)):
            raise ValueError("its heads are larger than its weights")
        if part is config.speaker and (cohort := tensors.get("speaker.cohort")) is not None:
            width = getattr(network.head, "outputs", None)
            width = width and width + config.speaker.sketch
            if cohort.ndim != 2 or not cohort.size or width not in (None, cohort.shape[1]):
                raise ValueError("its cohort does not fit its speaker head")


def refuse_to_overwrite(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file; a model is a folder")
    if not overwrite and any(_current(folder, n).exists() for n in (CONFIG_FILE, WEIGHTS_FILE)):
        raise UsageError(f"{folder}: already holds a model; choose another or use --overwrite")


def write_model(folder: Path, model: StoredModel, *, overwrite: bool = False) -> None:
    """Wherever this is stopped, `read_model` gives the whole earlier model or the whole new one.

    One rename makes all the new files count. They then move into place, one by one.
    """
    refuse_to_overwrite(folder, overwrite)
    tensors = {name: np.array(tensor, order="C") for name, tensor in model.tensors.items()}
    checksums = {WEIGHTS_FILE: checksum(*_in_order(tensors))}
    checksums |= {ONNX_FILE: checksum(model.onnx)} if model.onnx else {}
    contents = {
        CONFIG_FILE: (model.config.model_dump_json(indent=1) + "\n").encode(),
        WEIGHTS_FILE: save(tensors, checksums),
    } | ({ONNX_FILE: model.onnx} if model.onnx else {})
    _move_in(folder)
    with replacing(folder / INCOMING) as partial:
        with naming(folder, partial):
            partial.mkdir()
        for name, content in contents.items():
            with naming(folder / name, partial / name):
                (partial / name).write_bytes(content)
            if (folder / name).exists():
                shutil.copymode(folder / name, partial / name)
    _move_in(folder)


def _current(folder: Path, name: str) -> Path:
    return path if (path := folder / INCOMING / name).exists() else folder / name


def _move_in(folder: Path) -> None:
    """The configuration goes last, as it is what marks a folder as a model."""
    if (incoming := folder / INCOMING).is_dir():
        for path in sorted(incoming.iterdir(), key=lambda path: path.name == CONFIG_FILE):
            path.replace(folder / path.name)
        sync(folder)
        incoming.rmdir()
