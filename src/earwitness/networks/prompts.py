"""Plain and wavelet prompts for each encoder layer (Xie et al., arXiv 2504.06753)."""

import torch
from torch import Tensor, nn

from earwitness.errors import UsageError


def haar(tokens: Tensor) -> Tensor:
    """One level of the orthonormal 2-D Haar transform over the last two axes, band after band."""
    a, b, c, d = (tokens[..., row::2, column::2] for row in (0, 1) for column in (0, 1))
    bands = a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d
    return torch.stack(bands, dim=-3).reshape(tokens.shape) / 2


class Prompts(nn.Module):
    def __init__(
        self, depth: int, width: int, plain: int = 6, wavelet: int = 4, dropout: float = 0.1
    ) -> None:
        super().__init__()
        if wavelet % 2 or width % 2:
            raise UsageError(
                f"wavelet prompts need an even count and width, not {wavelet} and {width}"
            )
        bound = (3 / width) ** 0.5
        self.wavelet = nn.Parameter(torch.empty(depth, wavelet, width).uniform_(-bound, bound))
        self.plain = nn.Parameter(torch.empty(depth, plain, width).uniform_(-bound, bound))
        self.dropout = nn.Dropout(dropout)

    def forward(self, batch: int) -> Tensor:
        """`[depth, batch, tokens, width]`, wavelet tokens first. Each item has its own dropout."""
        tokens = torch.cat([haar(self.wavelet), self.plain], dim=1)
        prompts: Tensor = self.dropout(tokens[:, None].expand(-1, batch, -1, -1))
        return prompts
