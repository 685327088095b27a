"""Cross-attention between encoder frames and CQCC (after El Kheir et al., arXiv 2507.20417)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.models.head_settings import FusedSettings
from earwitness.networks.cqcc import CQCC_WIDTH
from earwitness.networks.heads.head import Features, Head
from earwitness.networks.heads.pooled import FRAMED_WINDOWS, Standardiser


class Fusion(nn.Module):
    def __init__(self, settings: FusedSettings, width: int) -> None:
        super().__init__()
        self.settings = settings
        fused = settings.fusion_width
        self.encoder_projection = nn.Linear(width, fused)
        if settings.cqcc != "none":
            self.standardise = Standardiser(CQCC_WIDTH) if settings.cqcc_norm else nn.Identity()
            self.cqcc_projection = nn.Linear(CQCC_WIDTH, fused)
            self.attention = nn.MultiheadAttention(
                fused, settings.fusion_heads, settings.fusion_dropout, batch_first=True
            )
        self.norm = nn.LayerNorm(fused) if settings.fusion_norm else nn.Identity()

    def forward(self, features: Features) -> Tensor:
        """`[batch, frames, fusion_width]`, in float32: these logits overflow half precision."""
        with torch.autocast(features.layers.device.type, enabled=False):
            frames = features.layers.squeeze(1).float()
            if self.settings.normalise:
                scale = frames.new_full(frames.shape[-1:], self.settings.scale)
                frames = functional.layer_norm(frames, scale.shape, scale)
            stream = self.encoder_projection(frames)
            if self.settings.cqcc != "none":
                assert features.cqcc is not None, "this head reads CQCC"
                other = self.cqcc_projection(self.standardise(features.cqcc.float()))
                if self.settings.fusion_query == "cqcc":
                    stream, other = other, stream
                stream = stream + self.attention(stream, other, other, need_weights=False)[0]
            fused: Tensor = self.norm(stream)
            return fused


class FusedHead(Head):
    """`fusion` has the same keys under every backend, so that one can warm-start another."""

    def __init__(self, fusion: Fusion, backend: nn.Module) -> None:
        super().__init__()
        self.fusion = fusion
        self.backend = backend
        if fusion.settings.cqcc_norm and fusion.settings.cqcc != "none":
            self.priming_windows = FRAMED_WINDOWS

    def prime(self, sample: Iterable[Features], classes: Tensor) -> None:
        assert isinstance(self.fusion.standardise, Standardiser)
        frames = [group.cqcc.flatten(0, 1) for group in sample if group.cqcc is not None]
        self.fusion.standardise.fit(torch.cat(frames))

    def forward(self, features: Features) -> Tensor:
        logits: Tensor = self.backend(self.fusion(features))
        return logits
