"""AASIST, in its form for self-supervised features (Tak et al., arXiv 2202.12233).

A set of graph nodes is `[batch, nodes, width]`.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.models.head_settings import AasistSettings
from earwitness.networks.heads.cqcc_attention import FusedHead, Fusion

POOL = 3
CHANNELS = (1, 32, 32, 64, 64, 64, 64)
NODE_WIDTH = CHANNELS[-1]
BRANCH_WIDTH = 32
GRAPH_TEMPERATURE = 2
BRANCH_TEMPERATURE = 100


class ResidualBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(before, after, (2, 3), padding=(1, 1)),
            nn.BatchNorm2d(after),
            nn.SELU(),
            nn.Conv2d(after, after, (2, 3), padding=(0, 1)),
        )
        self.skip = (
            nn.Identity() if before == after else nn.Conv2d(before, after, (1, 3), padding=(0, 1))
        )

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.main(image) + self.skip(image)
        return result


class PairAttention(nn.Module):
    """h'_i = U Σ_j a_ij n_j + V h_i, with a_i = softmax_j(w · tanh(A(h_i ⊙ n_j)) / temperature)."""

    def __init__(self, before: int, after: int, temperature: float, edge_kinds: int = 1) -> None:
        super().__init__()
        self.temperature = temperature
        self.pairs = nn.Linear(before, after)
        self.edges = nn.Parameter(torch.randn(after, edge_kinds) * (2 / (after + 1)) ** 0.5)
        self.attended = nn.Linear(before, after)
        self.own = nn.Linear(before, after)

    def forward(self, queries: Tensor, nodes: Tensor, kinds: Tensor | None = None) -> Tensor:
        """`kinds`, `[queries, nodes]`, says which vector w each edge uses."""
        logits = self.pairs(queries[:, :, None] * nodes[:, None]).tanh() @ self.edges
        if kinds is not None:
            logits = logits.take_along_dim(kinds[None, :, :, None], dim=-1)
        weights = (logits.squeeze(-1) / self.temperature).softmax(dim=-1)
        result: Tensor = self.attended(weights @ nodes) + self.own(queries)
        return result


class NodeActivation(nn.BatchNorm1d):
    def forward(self, nodes: Tensor) -> Tensor:
        return functional.selu(super().forward(nodes.flatten(0, 1))).view_as(nodes)


class GraphAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.2)
        self.attention = PairAttention(NODE_WIDTH, NODE_WIDTH, GRAPH_TEMPERATURE)
        self.activation = NodeActivation(NODE_WIDTH)

    def forward(self, nodes: Tensor) -> Tensor:
        nodes = self.dropout(nodes)
        result: Tensor = self.activation(self.attention(nodes, nodes))
        return result


class GraphPool(nn.Module):
    """Keeps the half of the nodes with the highest gates, each scaled by its gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, 1))

    def forward(self, nodes: Tensor) -> Tensor:
        # Ranked before the sigmoid, which saturates into ties.
        logits, kept = self.gate(nodes).topk(max(1, nodes.shape[1] // 2), dim=1)
        result: Tensor = nodes.take_along_dim(kept, dim=1) * logits.sigmoid()
        return result


class HeterogeneousAttention(nn.Module):
    """Graph attention over the temporal and spectral nodes together, watched by a master node."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.temporal = nn.Linear(before, before)
        self.spectral = nn.Linear(before, before)
        self.dropout = nn.Dropout(0.2)
        self.attention = PairAttention(before, after, BRANCH_TEMPERATURE, edge_kinds=3)
        self.master = PairAttention(before, after, BRANCH_TEMPERATURE)
        self.activation = NodeActivation(after)

    def forward(self, temporal: Tensor, spectral: Tensor, master: Tensor) -> list[Tensor]:
        nodes = self.dropout(torch.cat([self.temporal(temporal), self.spectral(spectral)], dim=1))
        split = temporal.shape[1]
        is_spectral = (torch.arange(nodes.shape[1], device=nodes.device) >= split).long()
        kinds = is_spectral[:, None] + is_spectral  # temporal, cross or spectral
        updated = self.activation(self.attention(nodes, nodes, kinds))
        return [updated[:, :split], updated[:, split:], self.master(master, nodes)]


class Branch(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.master = nn.Parameter(torch.randn(1, 1, NODE_WIDTH))
        self.first = HeterogeneousAttention(NODE_WIDTH, BRANCH_WIDTH)
        self.temporal_pool = GraphPool(BRANCH_WIDTH)
        self.spectral_pool = GraphPool(BRANCH_WIDTH)
        self.second = HeterogeneousAttention(BRANCH_WIDTH, BRANCH_WIDTH)
        self.dropout = nn.Dropout(0.2)

    def forward(self, temporal: Tensor, spectral: Tensor) -> list[Tensor]:
        temporal, spectral, master = self.first(temporal, spectral, self.master)
        sets = self.temporal_pool(temporal), self.spectral_pool(spectral), master
        return [self.dropout(old + new) for old, new in zip(sets, self.second(*sets), strict=True)]


class Aasist(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.MaxPool2d(POOL),
            nn.BatchNorm2d(1),
            nn.SELU(),
            *(ResidualBlock(*channels) for channels in pairwise(CHANNELS)),
            nn.BatchNorm2d(NODE_WIDTH),
            nn.SELU(),
        )
        self.attention = nn.Sequential(
            nn.Conv2d(NODE_WIDTH, 2 * NODE_WIDTH, 1),
            nn.SELU(),
            nn.BatchNorm2d(2 * NODE_WIDTH),
            nn.Conv2d(2 * NODE_WIDTH, NODE_WIDTH, 1),
        )
        self.positions = nn.Parameter(torch.randn(width // POOL, NODE_WIDTH))
        self.temporal = nn.Sequential(GraphAttention(), GraphPool(NODE_WIDTH))
        self.spectral = nn.Sequential(GraphAttention(), GraphPool(NODE_WIDTH))
        self.branches = nn.ModuleList([Branch(), Branch()])
        self.classifier = nn.Sequential(nn.Dropout(0.5), nn.Linear(5 * BRANCH_WIDTH, 2))

    def forward(self, frames: Tensor) -> Tensor:
        image = self.convolutions(frames.mT[:, None])  # [batch, channels, features, times]
        attention = self.attention(image)
        temporal = self.temporal((image * attention.softmax(dim=2)).sum(dim=2).mT)
        spectral = self.spectral((image * attention.softmax(dim=3)).sum(dim=3).mT + self.positions)
        *sets, master = map(
            torch.maximum, *(branch(temporal, spectral) for branch in self.branches)
        )
        readout = [part for nodes in sets for part in (nodes.abs().amax(dim=1), nodes.mean(dim=1))]
        logits: Tensor = self.classifier(torch.cat([*readout, master.squeeze(1)], dim=1))
        return logits


class AasistHead(FusedHead):
    def __init__(self, settings: AasistSettings, width: int) -> None:
        super().__init__(Fusion(settings, width), Aasist(settings.fusion_width))
        self.settings = settings

    def score(self, logits: Tensor) -> Tensor:
        return logits[:, 1] if self.settings.score == "bonafide-logit" else super().score(logits)
