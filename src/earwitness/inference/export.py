"""One ONNX file from windows of 16 kHz samples to calibrated scores and embeddings."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.audio.windows import Windowing
from earwitness.errors import ModelError, UsageError
from earwitness.extras import needing
from earwitness.files import replacing
from earwitness.models.folder import StoredModel, read_model
from earwitness.runtime.assembly import with_int8
from earwitness.runtime.graph_encoder import graph_precision
from earwitness.runtime.parts import INPUT
from earwitness.runtime.passes import deepest, sharing
from earwitness.sessions import open_session

log = logging.getLogger("earwitness")
LARGEST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph
SAMPLES = Path(__file__).parents[1] / "samples"
TOLERANCE = {"float32": 0.01, "int8": 0.25}
"""Of an embedding's length, and of a score or five, whichever is larger."""


@dataclass(frozen=True)
class Export:
    path: Path
    model: str
    differences: dict[str, float]
    """For each output, how far ONNX Runtime was from PyTorch on the bundled samples, at most."""


def export(
    output: str | Path,
    model: str | Path = "default",
    *,
    precision: str = "float32",
    overwrite: bool = False,
) -> Export:
    """Write the file, once ONNX Runtime has been seen to agree with PyTorch on it."""
    path, stored = Path(output), read_model(model)
    if precision not in TOLERANCE:
        raise UsageError(f"precision {precision!r}: an export is in float32 or int8")
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(f"{path}: exists already; choose another file or use --overwrite")
    for group in sharing(stored, precision):
        graph_precision(deepest(group).config.encoder, "cpu")  # refuses what cannot be in int8
    with needing("torch", "export"):
        from earwitness.networks.calibrated import Calibrated
    module = Calibrated(stored)
    if (size := sum(t.nbytes for t in module.parts.state_dict().values())) > LARGEST_BYTES:
        raise UsageError(f"{model}: has {size / 1e9:.1f} GB of weights; an ONNX file holds 2.1")
    batched = precision == "float32"  # int8 scales would be shared by a batch
    trials = _trial_batches(module.windowing.samples, module.windowing.tiles, 2 if batched else 1)
    expected = list(map(module.on_arrays, trials))
    log.info("Tracing %s", stored.version)
    graph = module.traced(model, batched=batched)
    if precision == "int8":
        _to_int8(graph)
    onnx.helper.set_model_props(graph, _metadata(stored, module.windowing, module.outputs))
    with replacing(path) as partial:
        partial.write_bytes(graph.SerializeToString())
        session, differences = open_session(partial), dict.fromkeys(module.outputs, 0.0)
        for batch, wanted in zip(trials, expected, strict=True):
            found = session.run(None, {INPUT: batch})
            for name, theirs, ours in zip(module.outputs, found, wanted, strict=True):
                gap = float(np.linalg.norm((theirs - ours).reshape(len(batch), -1), axis=1).max())
                scale = max(5, float(np.abs(ours).max())) if name == "score" else 1
                if not math.isfinite(gap) or gap > TOLERANCE[precision] * scale:
                    raise ModelError(f"{model}: the exported {name} differs by {gap:.3g}")
                differences[name] = max(differences[name], gap)
    return Export(path, stored.version, differences)


def _to_int8(graph: onnx.ModelProto) -> None:
    """Its weights keep to 7 bits, so that no CPU saturates, whatever the session's options."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}
    del graph.graph.initializer[:]
    for name, array in with_int8(graph, weights, bits=7):
        graph.graph.initializer.append(numpy_helper.from_array(array, name))


def _trial_batches(samples: int, fixed: bool, windows: int) -> list[np.ndarray]:
    """Real speech with some digital silence, in shapes that tracing has not seen."""
    gap = np.zeros(SAMPLE_RATE // 10, np.float32)
    sounds = [np.append(gap, read_waveform(path)) for path in sorted(SAMPLES.glob("*.flac"))]
    lengths = (samples, samples) if fixed else (samples * 2 // 3 + 77, samples * 5 // 4)
    return [
        np.stack([np.resize(sound, length) for sound in order[:windows]])
        for order, length in zip((sounds, sounds[::-1]), lengths, strict=True)
    ]


def _metadata(stored: StoredModel, windowing: Windowing, outputs: Sequence[str]) -> dict[str, str]:
    facts = {
        "earwitness": version("earwitness"),
        "model": stored.version,
        "sample_rate": str(SAMPLE_RATE),
        "windows": windowing.model_dump_json(),
    }
    if detector := stored.config.detector:
        facts["spoof_below"] = json.dumps(detector.calibration.reject_below)
        facts["bonafide_from"] = json.dumps(detector.calibration.accept_above)
    return facts | ({"speaker_head": stored.speaker_head} if "embedding" in outputs else {})
