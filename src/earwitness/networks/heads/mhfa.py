"""Multi-head factorised attentive pooling (Peng et al., arXiv 2210.01273), on one stream."""

from torch import Tensor, nn

from earwitness.models.head_settings import MhfaSettings
from earwitness.networks.heads.cqcc_attention import FusedHead, Fusion


class Mhfa(nn.Module):
    def __init__(self, settings: MhfaSettings) -> None:
        super().__init__()
        self.keys = nn.Linear(settings.fusion_width, settings.compression)
        self.values = nn.Linear(settings.fusion_width, settings.compression)
        self.attention = nn.Linear(settings.compression, settings.heads)
        self.embedding = nn.Sequential(
            nn.Dropout(settings.dropout if settings.dropout_on == "pooled" else 0),
            nn.Linear(settings.heads * settings.compression, settings.embedding),
            nn.Dropout(settings.dropout if settings.dropout_on == "embedding" else 0),
        )
        self.classifier = nn.Linear(settings.embedding, 2)

    def forward(self, frames: Tensor) -> Tensor:
        weights = self.attention(self.keys(frames)).softmax(dim=1)  # [batch, frames, heads]
        pooled = weights.mT @ self.values(frames)  # [batch, heads, compression]
        logits: Tensor = self.classifier(self.embedding(pooled.flatten(1)))
        return logits


class MhfaHead(FusedHead):
    def __init__(self, settings: MhfaSettings, width: int) -> None:
        super().__init__(Fusion(settings, width), Mhfa(settings))
