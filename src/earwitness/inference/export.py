"""One ONNX file from windows of 16 kHz samples to calibrated scores and embeddings."""

import json
import logging
import math
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.audio.windows import PEAK
from earwitness.errors import ModelError, UsageError
from earwitness.files import replacing
from earwitness.inference.graphs import open_session
from earwitness.inference.passes import SPEAKER, deepest, member_name, sharing
from earwitness.inference.scorer import Scorer
from earwitness.inference.tracing import INPUT, trace
from earwitness.models.folder import StoredModel, read_model
from earwitness.models.scoring import mixture, ratios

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


class Calibrated(nn.Module):
    """What `detect` and `embed` would say of a recording that is one window."""

    def __init__(self, model: StoredModel, precision: str) -> None:
        super().__init__()
        groups, self.detector = sharing(model, precision), model.config.detector
        shapes = {deepest(group).config.windows for group in groups}
        if not shapes:
            raise UsageError(f"{model.config.name}: is an ONNX model already")
        self.windowing = deepest(groups[0]).config.windows
        if len({(one.mode == "speech", one.tiles and one.samples) for one in shapes}) > 1:
            # The detector's come first; a speaker head that hears otherwise needs its own file.
            groups = [group for group in groups if group.keys() != {SPEAKER}]
            if any(deepest(group).config.windows != self.windowing for group in groups):
                raise UsageError(f"{model.config.name}: its members cut different windows")
            log.warning("The speaker head cuts other windows than the detector, and is left out")
        self.scorers = [Scorer(group, torch.device("cpu"), model.version) for group in groups]
        if any(tap.form == "cqcc" for scorer in self.scorers for tap in scorer.taps):
            raise UsageError(  # PyTorch's exporter fails on the transform's complex arithmetic
                f"{model.config.name}: has a CQCC branch, which cannot be exported; "
                "a model trained with --set head.cqcc=none can"
            )
        self.parts = nn.ModuleList(self.scorers)
        self.outputs = ["score"] * bool(self.detector)
        self.outputs += ["embedding"] * any(SPEAKER in group for group in groups)

    def forward(self, waveforms: Tensor) -> tuple[Tensor, ...]:
        if self.windowing.mode == "speech":
            waveforms = waveforms * (PEAK / waveforms.abs().amax(1, keepdim=True).clamp(min=1e-9))
        found: dict[str, Tensor] = {}
        for scorer in self.scorers:
            *outputs, quality = scorer(waveforms)
            found |= dict(zip(scorer.names, outputs, strict=True))
        results = []
        if self.detector:
            total = 0
            for n, member in enumerate(self.detector.members):
                both = ratios(found[member_name(n)], quality, member.adjustment, torch)
                total = total + member.weight * mixture(*both, member.splice_prior, torch)
            results.append(self.detector.calibration.formula(total))
        if SPEAKER in found:
            results.append(functional.normalize(found[SPEAKER]))
        return tuple(results)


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
    module = Calibrated(stored, precision)
    if (size := sum(t.nbytes for t in module.parts.state_dict().values())) > LARGEST_BYTES:
        raise UsageError(f"{model}: has {size / 1e9:.1f} GB of weights; an ONNX file holds 2.1")
    batched = precision == "float32"  # int8 scales would be shared by a batch
    trials = _trial_batches(module.windowing.samples, module.windowing.tiles, 2 if batched else 1)
    with torch.no_grad():
        expected = [module(torch.from_numpy(batch)) for batch in trials]
    log.info("Tracing %s", stored.version)
    try:
        program = trace(module, module.windowing, module.outputs, batched=batched)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ModelError(f"{model}: PyTorch cannot export this model: {cause}") from None
    program.model.metadata_props.update(_metadata(stored, module))
    with replacing(path) as partial:
        program.save(partial, external_data=False)
        session, differences = open_session(partial), dict.fromkeys(module.outputs, 0.0)
        for batch, wanted in zip(trials, expected, strict=True):
            found = session.run(None, {INPUT: batch})
            for name, theirs, ours in zip(module.outputs, found, wanted, strict=True):
                gap = float(
                    np.linalg.norm((theirs - ours.numpy()).reshape(len(batch), -1), axis=1).max()
                )
                scale = max(5, float(ours.abs().max())) if name == "score" else 1
                if not math.isfinite(gap) or gap > TOLERANCE[precision] * scale:
                    raise ModelError(f"{model}: the exported {name} differs by {gap:.3g}")
                differences[name] = max(differences[name], gap)
    return Export(path, stored.version, differences)


def _trial_batches(samples: int, fixed: bool, windows: int) -> list[np.ndarray]:
    """Real speech with some digital silence, in shapes that tracing has not seen."""
    gap = np.zeros(SAMPLE_RATE // 10, np.float32)
    sounds = [np.append(gap, read_waveform(path)) for path in sorted(SAMPLES.glob("*.flac"))]
    lengths = (samples, samples) if fixed else (samples * 2 // 3 + 77, samples * 5 // 4)
    return [
        np.stack([np.resize(sound, length) for sound in order[:windows]])
        for order, length in zip((sounds, sounds[::-1]), lengths, strict=True)
    ]


def _metadata(stored: StoredModel, module: Calibrated) -> dict[str, str]:
    facts = {
        "earwitness": version("earwitness"),
        "model": stored.version,
        "sample_rate": str(SAMPLE_RATE),
        "windows": module.windowing.model_dump_json(),
    }
    if module.detector:
        facts["spoof_below"] = json.dumps(module.detector.calibration.reject_below)
        facts["bonafide_from"] = json.dumps(module.detector.calibration.accept_above)
    return facts | ({"speaker_head": stored.speaker_head} if "embedding" in module.outputs else {})
