"""Times scoring and prompt tuning on a GPU, beside transformers and the card's matrix rate.

    python benchmarks/gpu.py

The encoder has W2V-BERT 2.0's shape and random weights, so nothing is downloaded.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertConfig, Wav2Vec2BertModel

from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.encoders.filterbank import Filterbank
from earwitness.models.config import NetworkConfig
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.folder import read_model
from earwitness.models.taps import taps_of
from earwitness.networks.backbone import Backbone
from earwitness.networks.heads.head import Features
from earwitness.networks.prompts import Prompts
from earwitness.networks.stored_heads import new_head
from earwitness.networks.torch_pass import TorchPass
from earwitness.runtime.passes import Network
from earwitness.training.examples import WAVEFORM
from earwitness.training.learner import Learner
from earwitness.training.losses import DetectionLoss
from earwitness.training.optimising import new_optimiser
from earwitness.training.recipe import load_recipe

CUDA = torch.device("cuda")
WINDOW_SECONDS, BATCH = 4, 128
LAYER_OPERATIONS = 2 * 23 * 1024**2 * 50  # in the linear maps, for a second of audio


def medians(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Seconds, taking turns, after one round that warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            job()
            torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def matrix_rate() -> float:
    matrix = torch.randn(8192, 8192, device=CUDA, dtype=torch.bfloat16)
    return 20 * 2 * 8192**3 / medians({"": lambda: [matrix @ matrix for _ in range(20)]})[""]


def default_heads(encoder: Path, depth: int, precision: str = "auto") -> dict[str, Network]:
    model, settings = (
        read_model(),
        EncoderSettings(name=str(encoder), depth=depth, precision=precision),
    )
    configs: dict[str, NetworkConfig] = {
        "detector.0": model.config.detector.members[0].network,
        "speaker": model.config.speaker.network,
    }
    return {
        name: Network(config.model_copy(update={"encoder": settings}), model.under(f"{name}."))
        for name, config in configs.items()
    }


def scoring(encoder: Path, depth: int, rate: float) -> None:
    count = BATCH * 96 // depth
    windows = np.random.default_rng(0).standard_normal((count, WINDOW_SECONDS * SAMPLE_RATE), "f4")
    windows /= 10
    theirs = Wav2Vec2BertModel.from_pretrained(encoder, dtype=torch.bfloat16).to(CUDA).eval()
    del theirs.encoder.layers[depth:]
    extractor, filterbank = SeamlessM4TFeatureExtractor(), Filterbank().to(CUDA)

    def ours(one: TorchPass) -> Callable[[], object]:
        return lambda: [future.result() for future in list(map(one.batcher.submit, windows))]

    @torch.inference_mode()
    def transformers(features: Callable[[np.ndarray], torch.Tensor], batches: int) -> None:
        for batch in windows.reshape(-1, BATCH, windows.shape[1])[:batches]:
            theirs(features(batch).to(CUDA, torch.bfloat16)).last_hidden_state.mean((1, 2)).cpu()

    def extracted(batch: np.ndarray) -> torch.Tensor:
        return extractor(list(batch), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    networks = default_heads(encoder, depth)
    slow = "transformers, bfloat16"
    jobs = {
        slow: lambda: transformers(extracted, 1),
        f"{slow}, given our filterbank on the GPU": lambda: transformers(
            lambda batch: filterbank(torch.from_numpy(batch).to(CUDA)), count
        ),
        "earwitness": ours(TorchPass(networks, "cuda", "benchmark")),
    }
    for name, seconds in medians(jobs).items():
        speed = (BATCH if name == slow else count) * WINDOW_SECONDS / seconds
        share = 100 * speed * depth * LAYER_OPERATIONS / rate
        print(f"| {depth} | {name} | {speed:,.0f} | {share:.0f} % |", flush=True)


def prompt_tuning(encoder: Path) -> None:
    """Both sides have the recipe's batch, prompts, head, loss and optimiser."""
    recipe = load_recipe("wpt", {"encoder.name": str(encoder)})
    size, layers = recipe.batch_size, recipe.encoder.pinned().depth
    windows, classes = torch.randn(size, recipe.windows.samples) / 10, torch.arange(size) % 2
    head = new_head(recipe.head, recipe.encoder)
    learner = Learner(head, taps_of(recipe.head, layers), Backbone(recipe.encoder, CUDA), CUDA)
    learner.loss = DetectionLoss(recipe.loss)
    optimiser = new_optimiser(learner.to(CUDA).train(), recipe.optimiser)

    def ours() -> torch.Tensor:
        return learner([{WAVEFORM: window} for window in windows], classes, torch.ones(size) / size)

    stock = Wav2Vec2BertModel.from_pretrained(encoder).to(CUDA).eval().requires_grad_(False)
    parts = torch.nn.ModuleList([Prompts(layers, 1024), new_head(recipe.head, recipe.encoder)])
    other, filterbank = new_optimiser(parts.to(CUDA), recipe.optimiser), Filterbank().to(CUDA)

    def theirs() -> torch.Tensor:
        frames, outputs = stock.feature_projection(filterbank(windows.to(CUDA)))[0], []
        for layer, prompts in zip(stock.encoder.layers, parts[0](size), strict=True):
            output = layer(torch.cat([prompts, frames], 1))
            frames = (output[0] if isinstance(output, tuple) else output)[:, prompts.shape[1] :]
            outputs.append(frames)
        return learner.loss(parts[1](Features(torch.stack(outputs, 1))), classes.to(CUDA)).mean()

    def step(loss: Callable[[], torch.Tensor], by: torch.optim.Optimizer) -> None:
        (value := loss()).backward()
        value.item()
        by.step()
        by.zero_grad()

    jobs = {
        "transformers' layers, float32": lambda: step(theirs, other),
        "earwitness": lambda: step(ours, optimiser),
    }
    for name, seconds in medians(jobs, 15).items():
        print(f"| {name} | {1000 * seconds:.0f} |", flush=True)


def random_encoder(folder: Path) -> Path:
    with CUDA:
        Wav2Vec2BertModel(Wav2Vec2BertConfig()).save_pretrained(folder)
    return folder


def main() -> None:
    rate = matrix_rate()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: {rate / 1e12:.0f} TFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        encoder = random_encoder(Path(folder))
        print("\n| Layers | Path | Audio s per s | Of the matrix rate |\n|--:|---|--:|--:|")
        for depth in 4, 24:
            scoring(encoder, depth, rate)
        print("\n| A `wpt` step | ms |\n|---|--:|")
        prompt_tuning(encoder)


if __name__ == "__main__":
    main()
