"""What a study will cost, worked out before any encoder's weights are loaded."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch

from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.corpora.manifest import Clip
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.head_settings import POOLED_ROWS, AnyHead
from earwitness.models.taps import SPARSE_STEP, taps_of
from earwitness.networks.cqcc import CQCC_WIDTH
from earwitness.networks.heads.head import Features
from earwitness.networks.stored_heads import input_width, new_head
from earwitness.pretrained.sources import resolve
from earwitness.studies.features import Encoding
from earwitness.studies.identity import Viewers
from earwitness.training.cache import FRAMES_PER_SECOND
from earwitness.training.recipe import Recipe
from earwitness.training.views import View
from earwitness.workers import Workers

SAMPLE_CLIPS = 12
TIMED_WINDOWS = 4
CONFORMERS = ("w2v-bert", "xeus")  # their blocks hold 24, not 12, times the width squared
CONVOLUTION_OPERATIONS = 5e9  # of the wav2vec2 front end, for a second of audio
MATRIX_EFFICIENCY = 0.7  # the share of a bare matrix product's speed that an encoder reaches
INT8_SPEEDUP = 2.75
TRAINING_PASSES = 3  # a backward pass costs two forward ones
READ_SECONDS = 3e-4  # for a cached file
CELL_SECONDS = 0.7  # to build, calibrate, draw and write a model


@dataclass(frozen=True)
class Load:
    """The work of one cell."""

    recipe: Recipe
    source: Encoding | None
    trained_windows: int
    scored_clips: int
    sample: Sequence[Clip]
    keeps_model: bool
    tested: Mapping[str, int] = field(default_factory=dict)
    """The clips of each test set, which cells with one `source` hear in one pass."""


@dataclass(frozen=True)
class Estimate:
    feature_bytes: float
    result_bytes: float
    encoding_seconds: float
    cell_seconds: float
    slots: int


@dataclass(frozen=True)
class Timings:
    encoder_seconds: float
    """For a second of audio."""
    head_seconds: float
    """For a window, forward."""
    model_bytes: float


def estimate(loads: Iterable[Load], viewers: Viewers, workers: Workers) -> Estimate:
    """Heads are timed on a worker; an encoder's operations are counted, and timed in the bulk."""

    @cache
    def rates(encoder: EncoderSettings, head: AnyHead, samples: int) -> Timings:
        return workers.submit(_rates, encoder, head, samples).result()

    heard: dict[object, tuple[float, float]] = {}
    passes: dict[Encoding, float] = {}
    streamed: dict[tuple[Encoding, str], int] = {}
    results = cells = 0.0
    for load in loads:
        recipe, viewer = load.recipe, viewers.of(load.recipe)
        if viewer not in heard:
            clips = load.sample[:: max(1, len(load.sample) // SAMPLE_CLIPS)]
            start = time.perf_counter()
            samples = sum(len(window) for clip in clips for window in viewer(View(clip)))
            heard[viewer] = samples / len(clips), (time.perf_counter() - start) / len(clips)
        samples_a_clip, decoding = heard[viewer]
        rate = rates(recipe.encoder, recipe.head, recipe.windows.samples)
        window = min(samples_a_clip, recipe.windows.samples)
        views = load.trained_windows + load.scored_clips
        forward = (
            TRAINING_PASSES * load.trained_windows * window + load.scored_clips * samples_a_clip
        )
        cells += CELL_SECONDS + rate.head_seconds * forward / recipe.windows.samples
        if load.source:
            cells += READ_SECONDS * views
            a_view = decoding + rate.encoder_seconds * samples_a_clip / SAMPLE_RATE
            passes[load.source] = max(passes.get(load.source, 0), a_view)
            streamed |= {(load.source, name): clips for name, clips in load.tested.items()}
        else:
            cells += decoding * views + rate.encoder_seconds * forward / SAMPLE_RATE
        results += load.keeps_model * rate.model_bytes + 50 * load.scored_clips
    features = sum(len(one.missing) * one.bytes_a_view for one in passes if one.missing)
    encoding = sum(len(one.missing) * seconds for one, seconds in passes.items())
    encoding += sum(clips * passes[one] for (one, _), clips in streamed.items())
    return Estimate(features, results, encoding, cells, workers.slots)


def _rates(name: str, encoder: EncoderSettings, settings: AnyHead, samples: int) -> Timings:
    device = torch.device(name)
    source, depth = resolve(encoder.name, encoder.revision), encoder.depth or 1
    block = source.width**2 * (24 if source.family in CONFORMERS else 12)
    operations = 2.0 * block * depth * FRAMES_PER_SECOND
    operations += CONVOLUTION_OPERATIONS * (source.family in ("wav2vec2", "xeus"))

    head, taps = new_head(settings, encoder).to(device).eval(), taps_of(settings, depth)
    frames = POOLED_ROWS.get(settings.form, samples * FRAMES_PER_SECOND // SAMPLE_RATE)
    frames //= SPARSE_STEP if settings.form == "sparse" else 1
    layers = sum(bool(tap.layers) for tap in taps)
    features = Features(
        torch.randn(TIMED_WINDOWS, layers, frames, input_width(settings, encoder), device=device),
        torch.randn(TIMED_WINDOWS, frames, CQCC_WIDTH, device=device),
    )
    tuned = depth if encoder.tuned_layers == "all" else encoder.tuned_layers
    return Timings(
        operations / _operations_a_second(device, encoder.precision),
        _seconds(lambda: head(features)) / TIMED_WINDOWS,
        4.0 * (tuned * block + sum(weight.numel() for weight in head.parameters())),
    )


@cache
def _operations_a_second(device: torch.device, precision: str) -> float:
    size = 8192 if device.type == "cuda" else 1024
    kind = torch.bfloat16 if precision == "bfloat16" else torch.float32
    matrix = torch.randn(size, size, device=device, dtype=kind)
    speed = 2.0 * size**3 / _seconds(lambda: matrix @ matrix)
    return speed * MATRIX_EFFICIENCY * (INT8_SPEEDUP if precision == "int8" else 1)


@torch.no_grad()
def _seconds(work: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work().flatten()[0].item()  # waits for a GPU
        times.append(time.perf_counter() - start)
    return min(times)
