"""wav2vec 2.0, HuBERT and WavLM, from the layers of transformers."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.encoders.checkpoints import (
    building,
    count_parameters,
    load_weights,
)
from earwitness.encoders.interface import Encoder
from earwitness.errors import ModelError
from earwitness.pretrained.hub import read_config, require

VARIANCE_FLOOR = 1e-7


class Wav2Vec2(Encoder):
    takes_prompts = True

    def __init__(self, model: Any, depth: int, normalise: bool) -> None:
        super().__init__()
        self.width, self.full_parameters = model.config.hidden_size, count_parameters(model)
        self.normalise = normalise
        self.model = model
        del model.encoder.layers[depth:]
        if model.config.do_stable_layer_norm:
            # This variant normalises after its last block; the other one, before its first.
            model.encoder.layer_norm = nn.Identity()

    @property
    def blocks(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.model.encoder.layers
        return layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        if self.normalise:
            waveforms = functional.layer_norm(waveforms, waveforms.shape[1:], eps=VARIANCE_FLOOR)
        projected = self.model.feature_projection(self.model.feature_extractor(waveforms).mT)
        frames = projected[0] if isinstance(projected, tuple) else projected
        frames = self.model.encoder.layer_norm(frames + self.model.encoder.pos_conv_embed(frames))

        outputs, length = [], frames.shape[1]
        carried: dict[str, Tensor] = {}
        for index, block in enumerate(self.blocks):
            tokens = frames if prompts is None else torch.cat([prompts[index], frames], dim=1)
            result: Any = self.run_block(block, tokens, **carried)
            if isinstance(result, tuple):  # WavLM's first block makes the bias that all use.
                result, carried["position_bias"] = result
            frames = result[:, -length:]
            outputs.append(frames)
        return outputs


def load(name: str, revision: str | None, depth: int) -> Encoder:
    config = read_config(require(name, revision, "config.json"))
    preprocessor = read_config(require(name, revision, "preprocessor_config.json"))
    if (rate := preprocessor.get("sampling_rate", SAMPLE_RATE)) != SAMPLE_RATE:
        raise ModelError(f"{name}: takes {rate} Hz audio, and only {SAMPLE_RATE} Hz is supported")
    unmasked: dict[str, Any] = {
        "mask_time_prob": 0.0,
        "mask_feature_prob": 0.0,
        "add_adapter": False,
    }
    with building(name):
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config | unmasked), dtype=torch.float32
        )
    encoder = Wav2Vec2(model, depth, preprocessor.get("do_normalize", True))

    def renamed(key: str) -> str:
        """Checkpoints with a task head have a prefix, and old ones PyTorch's old weight norm."""
        key = key.removeprefix(f"{model.base_model_prefix}.")
        key = key.replace(".weight_g", ".parametrizations.weight.original0")
        return key.replace(".weight_v", ".parametrizations.weight.original1")

    load_weights(model, name, revision, renamed)
    return encoder
