"""Dasheng (Dinkel et al., arXiv 2406.06992): a pre-norm transformer over log-mel patches.

Built from PyTorch's own layers, because the makers' package needs torchaudio, whose wheels do not
load beside every PyTorch build.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank

from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.encoders.checkpoints import (
    building,
    count_parameters,
    load_weights,
)
from earwitness.encoders.interface import Encoder
from earwitness.errors import ModelError
from earwitness.pretrained.hub import read_config, require

WINDOW_SAMPLES = 512
HOP_SAMPLES = 160
MEL_BINS = 64
PATCH = (MEL_BINS, 4)
POWER_FLOOR = 1e-10
RANGE_DB = 120
RENAMES = {
    "init_bn.1.": "mel_norm.",
    "patch_embed.proj.": "patches.",
    "blocks.": "layers.",
    "attn.qkv.": "self_attn.in_proj_",
    "attn.proj.": "self_attn.out_proj.",
    "mlp.fc": "linear",
}
"""From the makers' tensor names to these modules'."""


class Dasheng(Encoder):
    filters: Tensor

    def __init__(self, sizes: dict[str, Any], depth: int) -> None:
        super().__init__()
        self.width = width = sizes["embed_dim"]
        span = sizes["target_length"] // PATCH[1]
        self.mel_norm = nn.BatchNorm1d(MEL_BINS)
        self.patches = nn.Conv2d(1, width, PATCH, PATCH)
        self.time_pos_embed = nn.Parameter(torch.empty(1, width, 1, span))
        self.freq_pos_embed = nn.Parameter(torch.empty(1, width, 1, 1))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, sizes["num_heads"], 4 * width, 0, "gelu", 1e-6, True, norm_first=True
            )
            for _ in range(sizes["depth"])
        )
        self.full_parameters = count_parameters(self)
        del self.layers[depth:]
        bank = mel_filter_bank(WINDOW_SAMPLES // 2 + 1, MEL_BINS, 0, SAMPLE_RATE / 2, SAMPLE_RATE)
        self.register_buffer("filters", torch.from_numpy(bank.T).float(), persistent=False)

    @property
    def blocks(self) -> nn.ModuleList:
        return self.layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        assert prompts is None
        patches = self.patches(self._mels(waveforms)[:, None]) + self.freq_pos_embed
        # Audio longer than the position table is encoded in separate pieces.
        pieces = patches.split(self.time_pos_embed.shape[3], dim=3)
        states: list[Any] = [
            (piece + self.time_pos_embed[..., : piece.shape[3]]).squeeze(2).mT for piece in pieces
        ]
        outputs = []
        for block in self.blocks:
            states = [self.run_block(block, state) for state in states]
            outputs.append(torch.cat(states, dim=1))
        return outputs

    def _mels(self, waveforms: Tensor) -> Tensor:
        """`[batch, bins, times]`. The floor is each item's own; the makers' spans the batch."""
        with torch.autocast(waveforms.device.type, enabled=False):
            window = torch.hann_window(WINDOW_SAMPLES, device=waveforms.device)
            spectra = torch.stft(
                waveforms, WINDOW_SAMPLES, HOP_SAMPLES, window=window, return_complex=True
            )
            decibels = 10 * (self.filters @ spectra.abs().square()).clamp(min=POWER_FLOOR).log10()
            floor = decibels.amax(dim=(1, 2), keepdim=True) - RANGE_DB
            mels: Tensor = self.mel_norm(decibels.maximum(floor))
            return mels


def _renamed(key: str) -> str:
    key = key.removeprefix("encoder.")
    for theirs, ours in RENAMES.items():
        key = key.replace(theirs, ours)
    return key


def load(name: str, revision: str | None, depth: int) -> Encoder:
    sizes = read_config(require(name, revision, "config.json"))["encoder_kwargs"]
    published = {"pooling": "mean", "init_values": None, "patch_stride": list(PATCH)}
    for key, value in published.items():
        if sizes.get(key, value) != value:
            raise ModelError(f"{name}: only {key} = {value} is supported, as Dasheng is published")
    with building(name):
        encoder = Dasheng(sizes, depth)
    load_weights(encoder, name, revision, _renamed)
    return encoder
