"""wav2vec 2.0, HuBERT and WavLM, from the layers of transformers."""

from collections.abc import Collection, Sequence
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
    with_new_weight_norm,
)
from earwitness.encoders.interface import Encoded, Encoder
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
        return self._through_blocks(self._embedded(waveforms), prompts, {})

    def encode_groups(
        self, groups: Sequence[Tensor], opened: Collection[int] = ()
    ) -> list[Encoded]:
        """On a CPU, padding would only add work."""
        if len(groups) > 1 and groups[0].is_cuda:
            return self.encode_padded(groups)
        return super().encode_groups(groups)

    def encode_padded(self, groups: Sequence[Tensor]) -> list[Encoded]:
        """The convolutions would hear padding, so only the blocks, which can mask it, get any."""
        embedded = list(map(self._embedded, groups))
        items = [item for group in embedded for item in group]
        frames = nn.utils.rnn.pad_sequence(items, batch_first=True)
        lengths = torch.tensor(list(map(len, items)), device=frames.device)
        mask = torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]
        if self.model.config.model_type != "wavlm":  # the others add theirs to the logits
            mask = torch.where(mask, 0.0, -torch.inf)[:, None, None]
        layers = self._through_blocks(frames, None, {"attention_mask": mask})
        by_group = zip(*(layer.split(list(map(len, groups))) for layer in layers), strict=True)
        return [
            Encoded([layer[:, : group.shape[1]] for layer in own])
            for group, own in zip(embedded, by_group, strict=True)
        ]

    def _embedded(self, waveforms: Tensor) -> Tensor:
        if self.normalise:
            waveforms = functional.layer_norm(waveforms, waveforms.shape[1:], eps=VARIANCE_FLOOR)
        projected = self.model.feature_projection(self.model.feature_extractor(waveforms).mT)
        frames, inner = (
            projected[0] if isinstance(projected, tuple) else projected,
            self.model.encoder,
        )
        placed: Tensor = inner.layer_norm(frames + inner.pos_conv_embed(frames))
        return placed

    def _through_blocks(
        self, frames: Tensor, prompts: Tensor | None, carried: dict[str, Tensor]
    ) -> list[Tensor]:
        outputs, length = [], frames.shape[1]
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
        """Checkpoints with a task head have a prefix."""
        return with_new_weight_norm(key.removeprefix(f"{model.base_model_prefix}."))

    load_weights(model, name, revision, renamed)
    return encoder
