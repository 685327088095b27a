"""The audio encoder of Qwen3-Omni, from the layers of transformers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import WhisperFeatureExtractor
from transformers.models.qwen3_omni_moe import configuration_qwen3_omni_moe as configuration
from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as modeling

from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.encoders.checkpoints import (
    building,
    count_parameters,
    load_weights,
)
from earwitness.encoders.interface import Encoder
from earwitness.pretrained.hub import read_config, require

PREFIX = "thinker.audio_tower."
MEL_FRAMES_PER_FRAME = 8


class Qwen3Omni(Encoder):
    def __init__(self, model: Any, depth: int, extractor: WhisperFeatureExtractor) -> None:
        super().__init__()
        self.width, self.full_parameters = model.config.d_model, count_parameters(model)
        self.extractor = extractor
        self.model = model
        del model.layers[depth:], model.ln_post, model.proj1, model.proj2
        model.positional_embedding = modeling.SinusoidsPositionEmbedding(
            model.max_source_positions, self.width
        )

    @property
    def blocks(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.model.layers
        return layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        assert prompts is None
        with torch.autocast("cpu", enabled=False):
            mels = self.extractor(
                waveforms.numpy(force=True),
                sampling_rate=SAMPLE_RATE,
                padding="longest",
                truncation=False,
                return_tensors="pt",
            )["input_features"]
        frames, span = self._embed(mels.to(waveforms.device))

        # Blocks read all items as one sequence, and attend only between these boundaries.
        batch, length, _ = frames.shape
        starts = [item * length + at for item in range(batch) for at in range(0, length, span)]
        bounds = torch.tensor([*starts, batch * length], dtype=torch.int32, device=frames.device)
        packed: Any = frames.flatten(0, 1)
        outputs = []
        for block in self.blocks:
            result: Any = self.run_block(block, packed, bounds)
            packed = result[0]
            outputs.append(packed.view(batch, length, -1))
        return outputs

    def _embed(self, mels: Tensor) -> tuple[Tensor, int]:
        """Frames from `[batch, bins, times]`, a chunk at a time, and the span of attention."""
        model, times = self.model, mels.shape[2]
        chunk = min(2 * model.n_window, times)
        chunks = functional.pad(mels, (0, -times % chunk)).unfold(2, chunk, chunk)
        image = chunks.transpose(1, 2).flatten(0, 1)[:, None]  # [batch * chunks, 1, bins, chunk]
        for convolution in (model.conv2d1, model.conv2d2, model.conv2d3):
            image = functional.gelu(convolution(image))
        per_chunk = image.shape[3]
        frames = model.conv_out(image.flatten(1, 2).mT) + model.positional_embedding(per_chunk)
        length = times // chunk * per_chunk + len(range(0, times % chunk, MEL_FRAMES_PER_FRAME))
        span = per_chunk * (model.n_window_infer // (2 * model.n_window))
        return frames.reshape(len(mels), -1, self.width)[:, :length], span


def load(name: str, revision: str | None, depth: int) -> Encoder:
    """From the whole model, or from a checkpoint of the audio encoder alone."""
    config = read_config(require(name, revision, "config.json"))
    preprocessor = read_config(require(name, revision, "preprocessor_config.json"))
    audio = config.get("thinker_config", {}).get("audio_config", config)
    with building(name):
        model = modeling.Qwen3OmniMoeAudioEncoder(
            configuration.Qwen3OmniMoeAudioEncoderConfig(**audio | {"attn_implementation": "sdpa"})
        )
    encoder = Qwen3Omni(model, depth, WhisperFeatureExtractor(**preprocessor))
    load_weights(model, name, revision, lambda key: key.removeprefix(PREFIX))
    return encoder
