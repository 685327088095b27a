"""A pass as an int8 graph in ONNX Runtime, traced once and kept. Running it needs no PyTorch."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime
from filelock import FileLock

from earwitness.audio.waveform import Waveform
from earwitness.encoders.catalogue import find
from earwitness.encoders.hardware import has_int8_instructions, usable_cores
from earwitness.errors import ModelError
from earwitness.files import cache_folder, replacing
from earwitness.inference.passes import Network, WindowResult, deepest, window_results
from earwitness.models.batching import Batcher
from earwitness.models.folder import digest, prefixed

log = logging.getLogger("earwitness")
DEEPEST = 6  # tracing and the file grow with depth
HEADS = {"pooled", "units", "framewise", "mean"}
GRAPHS_KEPT = 8
GRAPH_FILE = "graph.onnx"
PACKAGE = Path(__file__).parents[1]
DEFINITION = (
    "audio/quality.py",
    "audio/spectra.py",
    "encoders/filterbank.py",
    "encoders/int8.py",
    "encoders/w2v_bert.py",
    "models/backbone.py",
    "models/heads/*.py",
    "models/network.py",
    "models/taps.py",
    "inference/scorer.py",
    "inference/tracing.py",
)
"""A change to any of these files makes a new graph."""


def suits(networks: Mapping[str, Network], device: str) -> bool:
    """Small heads on the first layers of the published W2V-BERT, where int8 is wanted."""
    encoder = deepest(networks).config.encoder
    entry = find(encoder.name)
    return (
        device == "cpu"
        and (
            encoder.precision == "int8" or (encoder.precision == "auto" and has_int8_instructions())
        )
        and bool(entry and entry.family == "w2v-bert" and encoder.frozen)
        and (encoder.depth or 0) <= DEEPEST
        and all(network.config.head.kind in HEADS for network in networks.values())
    )


def open_session(graph: Path | bytes) -> Any:
    """For one core at a time: each thread runs windows of its own."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not has_int8_instructions():  # sums of products of unsigned and signed bytes would saturate
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class GraphPass:
    """Activations are scaled for each window, which runs alone, so no batch can change a score."""

    def __init__(self, networks: Mapping[str, Network], source: str) -> None:
        self.names, self.windowing = list(networks), deepest(networks).config.windows
        path = _graph(networks, source)
        try:
            self.session = open_session(path / GRAPH_FILE)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"{path}: cannot be read ({error}); delete it to remake it") from None
        self.batcher = Batcher(self._compute, "cpu", usable_cores())

    def _compute(self, groups: Sequence[Sequence[Waveform]]) -> list[list[WindowResult]]:
        arrays = (self.session.run(None, {"waveforms": window[None]}) for (window,) in groups)
        return [
            window_results(dict(zip(self.names, outputs, strict=True)), quality)
            for *outputs, quality in arrays
        ]


def _graph(networks: Mapping[str, Network], source: str) -> Path:
    settings = {name: one.config.model_dump(mode="json") for name, one in networks.items()}
    for one in settings.values():
        del one["encoder"]["precision"]
    tensors = {
        k: t for name, one in networks.items() for k, t in prefixed(name, one.tensors).items()
    }
    code = b"".join(file.read_bytes() for part in DEFINITION for file in sorted(PACKAGE.glob(part)))
    folder = cache_folder() / "graphs"
    path = folder / digest(settings, tensors, code)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not path.exists():
                for old in sorted(folder.glob("[!.]*/"), key=os.path.getmtime)[: 1 - GRAPHS_KEPT]:
                    shutil.rmtree(old)
                _build(networks, source, path)
    with suppress(OSError):  # a cache may be read-only
        os.utime(path)
    return path


def _build(networks: Mapping[str, Network], source: str, path: Path) -> None:
    import torch

    from earwitness.inference.scorer import Scorer
    from earwitness.inference.tracing import trace

    scorer = Scorer(networks, torch.device("cpu"), source)
    log.info("Preparing %s for this CPU, once", source)
    windowing = deepest(networks).config.windows
    with replacing(path) as partial:
        partial.mkdir()
        program = trace(scorer, windowing, [*networks, "quality"], batched=False)
        program.save(partial / GRAPH_FILE, external_data=True)  # weights that can be mapped
