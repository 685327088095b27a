"""A frozen W2V-BERT in ONNX Runtime. Its graph is prepared once, and kept in the cache folder."""

import logging
import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from earwitness.audio.waveform import Waveform
from earwitness.errors import ModelError, UsageError
from earwitness.files import cache_folder, checksum, replacing
from earwitness.hardware import Precision, has_int8_instructions, may_saturate
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.taps import MODULES, Tap
from earwitness.pretrained.conformer import read_conformer
from earwitness.pretrained.sources import EncoderSource, resolve
from earwitness.runtime.parts import INPUT, PARTS, POOLED, layer_output, pooled_output
from earwitness.sessions import open_session

log = logging.getLogger("earwitness")
GRAPHS_KEPT = 8
GRAPH_FILE, CHECKSUM_FILE = "graph.onnx", "checksum"
BLOCK_BYTES = 1 << 20


def graph_precision(settings: EncoderSettings, device: str) -> Precision | None:
    """What ONNX Runtime would run this encoder in; `None` if it takes PyTorch."""
    if settings.precision not in ("auto", "float32", "bfloat16", "int8"):
        raise UsageError(
            f"precision {settings.precision!r}: expected auto, float32, bfloat16 or int8"
        )
    if device == "cpu" and settings.frozen and resolve(settings.name, settings.revision).has_graph:
        if settings.precision == "auto":
            return "int8" if has_int8_instructions() else "float32"
        return None if settings.precision == "bfloat16" else settings.precision
    if settings.precision == "int8":
        raise UsageError("precision int8 is for a frozen W2V-BERT of the published size, on a CPU")
    return None


class GraphEncoder:
    """Each window runs alone, so no batch can change what is read off it."""

    def __init__(self, source: EncoderSource, precision: Precision, taps: Collection[Tap]) -> None:
        self._outputs = {tap: _outputs_for(tap) for tap in taps}
        self._names = sorted({name for names in self._outputs.values() for name in names})
        depth = max(layer for tap in taps for layer in (1, *tap.layers))
        bits = (7 if may_saturate() else 8) if precision == "int8" else 32
        path = _prepared(source, bits, depth, self._names) / GRAPH_FILE
        try:
            self._session = open_session(path)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"{source.name}: ONNX Runtime cannot open {path}: {error}") from None

    def __call__(self, window: Waveform) -> dict[Tap, NDArray[np.float32]]:
        """Each tap's value, as a batch of one."""
        results = self._session.run(self._names, {INPUT: window[None]})
        found = dict(zip(self._names, results, strict=True))
        return {
            tap: np.concatenate([found[name] for name in names], 1)
            if tap.form in (*POOLED, "quality")
            else tap.of_layers([found[name][None] for name in names])
            for tap, names in self._outputs.items()
        }


def _outputs_for(tap: Tap) -> list[str]:
    if tap.form in POOLED:
        return [pooled_output(tap.form, tap.layers[0], module) for module in MODULES]
    return list(map(layer_output, tap.layers)) or [tap.form]


def _prepared(source: EncoderSource, bits: int, depth: int, outputs: Sequence[str]) -> Path:
    recipe = [*sorted(PARTS.iterdir()), Path(__file__).with_name("assembly.py")]
    name = checksum(ascii([source.identity, bits, outputs]).encode(), *map(Path.read_bytes, recipe))
    path = cache_folder() / "graphs" / name
    if not _is_sound(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            if not _is_sound(path):
                if path.exists():
                    log.warning("%s is damaged, and is made again", path)
                    shutil.rmtree(path)
                for old in sorted(path.parent.glob("*/"), key=os.path.getmtime)[: 1 - GRAPHS_KEPT]:
                    shutil.rmtree(old, ignore_errors=True)
                _build(path, source, bits, depth, outputs)
    with suppress(OSError):  # a cache may be read-only
        os.utime(path)
    return path


def _is_sound(folder: Path) -> bool:
    try:
        return (folder / CHECKSUM_FILE).read_bytes() == _checksum_of(folder)
    except OSError:
        return False


def _checksum_of(folder: Path) -> bytes:
    sums = []
    for path in sorted(set(folder.iterdir()) - {folder / CHECKSUM_FILE}):
        with path.open("rb", buffering=0) as file:
            while block := file.read(BLOCK_BYTES):
                sums.append(checksum(block).encode())
    return checksum(*sums).encode()


def _build(
    path: Path, source: EncoderSource, bits: int, depth: int, outputs: Sequence[str]
) -> None:
    from earwitness.runtime import assembly  # only a first run pays for importing onnx

    _, weights = read_conformer(source.name, source.revision, depth)
    model, weights = assembly.encoder_graph(depth, outputs, weights)
    arrays = assembly.with_int8(model, weights, bits) if bits < 32 else iter(weights.items())
    with replacing(path) as partial:
        partial.mkdir()
        assembly.write_graph(partial / GRAPH_FILE, model, arrays)
        (partial / CHECKSUM_FILE).write_bytes(_checksum_of(partial))
