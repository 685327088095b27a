"""A pass in PyTorch, for any encoder, head and device."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from earwitness.models.taps import QUALITY
from earwitness.networks.backbone import Backbone, tensor_batcher
from earwitness.networks.stored_heads import StoredHeads, restore
from earwitness.runtime.passes import SPEAKER, Network, WindowResult, deepest


class Scorer(nn.Module):
    def __init__(self, networks: Mapping[str, Network], device: torch.device, source: str) -> None:
        super().__init__()
        self.names, shared = list(networks), deepest(networks)
        heads = [
            StoredHeads(one.config, one.tensors, source, scores=name != SPEAKER).to(device)
            for name, one in networks.items()
        ]
        self.heads = nn.ModuleList(heads)
        self.taps = list(dict.fromkeys([*(tap for one in heads for tap in one.taps), QUALITY]))
        self.backbone = Backbone(shared.config.encoder, device)
        tuned = {
            name.removeprefix("backbone."): tensor
            for name, tensor in shared.tensors.items()
            if name.startswith("backbone.")
        }
        restore(self.backbone, tuned, source)
        self.requires_grad_(False).eval()

    def forward(self, waveforms: Tensor) -> tuple[Tensor, ...]:
        """Each network's scores or embeddings of `[windows, samples]`, and last their quality."""
        return self.of_groups([waveforms])[0]

    def of_groups(self, groups: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        return [
            (*(heads(read) for heads in self.heads), read[QUALITY][:, 0])
            for read in self.backbone(groups, self.taps)
        ]


class TorchPass:
    def __init__(self, networks: Mapping[str, Network], device: str, source: str) -> None:
        self.windowing = deepest(networks).config.windows
        self.scorer = Scorer(networks, torch.device(device), source)
        self.batcher = tensor_batcher(self._compute, torch.device(device))

    def _compute(self, groups: list[Tensor]) -> list[list[WindowResult]]:
        results: list[list[WindowResult]] = []
        for group in self.scorer.of_groups(groups):
            # The copies let go of PyTorch's buffers.
            *outputs, quality = (tensor.cpu().numpy().copy() for tensor in group)
            named = list(zip(self.scorer.names, outputs, strict=True))
            results.append([{k: (v[n], row) for k, v in named} for n, row in enumerate(quality)])
        return results
