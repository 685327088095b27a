"""XEUS (Chen et al., arXiv 2407.00837), from the layers of ESPnet."""

import contextlib
import io
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.encoders.checkpoints import (
    building,
    count_parameters,
    fill,
    read_pickled,
)
from earwitness.encoders.interface import Encoder
from earwitness.errors import ModelError
from earwitness.pretrained.hub import read_config, require

# ESPnet prints a notice about flash attention to stdout, which is where results go.
with contextlib.redirect_stdout(io.StringIO()):
    from espnet2.asr.encoder.e_branchformer_encoder import EBranchformerEncoder
    from espnet2.asr.frontend.cnn import CNNFrontend
    from espnet2.asr.preencoder.linear import LinearProjection

PUBLISHED = {"frontend": "wav2vec_cnn", "normalize": None, "preencoder": "linear"}


class Xeus(Encoder):
    def __init__(self, config: dict[str, Any], depth: int) -> None:
        super().__init__()
        # ESPnet would normalise over the whole batch, so `forward` does it for each item.
        self.normalise = config["frontend_conf"].get("normalize_audio", False)
        self.frontend = CNNFrontend(**config["frontend_conf"] | {"normalize_audio": False})
        self.preencoder = LinearProjection(
            **{"input_size": self.frontend.output_size()} | config["preencoder_conf"]
        )
        self.encoder = EBranchformerEncoder(self.preencoder.output_size(), **config["encoder_conf"])
        self.width, self.full_parameters = self.encoder.output_size(), count_parameters(self)
        self.encoder.encoders = nn.ModuleList(list(self.encoder.encoders)[:depth])
        del self.encoder.after_norm

    @property
    def blocks(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.encoder.encoders
        return layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        assert prompts is None
        if self.normalise:
            waveforms = functional.layer_norm(waveforms, waveforms.shape[1:])
        frames = self.encoder.embed(self.preencoder(*self.frontend(waveforms, None))[0])
        valid = frames.new_ones(len(frames), 1, frames.shape[1], dtype=torch.bool)
        outputs = []
        for block in self.blocks:
            result: Any = self.run_block(block, frames, valid)
            frames = result[0]
            outputs.append(frames)
        return outputs


def load(name: str, revision: str | None, depth: int) -> Encoder:
    config = read_config(require(name, revision, "model/config.yaml"))
    for key, value in PUBLISHED.items():
        if config.get(key) != value:
            raise ModelError(f"{name}: only {key} = {value} is supported, as XEUS is published")
    with building(name):
        encoder = Xeus(config, depth)
    tensors: dict[str, Any] = read_pickled(require(name, revision, "model/xeus_checkpoint_new.pth"))
    fill(encoder, tensors.get("module", tensors), name)  # DeepSpeed nests the weights.
    return encoder
