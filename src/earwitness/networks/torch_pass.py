"""A pass in PyTorch, for any encoder, head and device."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from earwitness.models.readings import Reading
from earwitness.models.taps import QUALITY, Tap, steps_of
from earwitness.networks.backbone import Backbone, tensor_batcher
from earwitness.networks.stored_heads import StoredHeads, restore
from earwitness.runtime.passes import VOICES, Network, WindowResult, deepest, is_member


class Scorer(nn.Module):
    def __init__(self, networks: Mapping[str, Network], device: torch.device, source: str) -> None:
        super().__init__()
        self.names, shared = list(networks), deepest(networks)
        self.stored = heads = [
            StoredHeads(one.config, one.tensors, source, scores=is_member(name)).to(device)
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
        (read,) = self.backbone([waveforms], self.taps)
        return *(heads(read) for heads in self.stored), read[QUALITY][:, 0]


class TorchPass:
    def __init__(self, networks: Mapping[str, Network], device: str, source: str) -> None:
        self.windowing = deepest(networks).config.windows
        self.scorer = Scorer(networks, torch.device(device), source)
        self._taps = self.scorer.taps + steps_of(self.scorer.taps) * (VOICES in networks)
        self.batcher = tensor_batcher(self._compute, torch.device(device))

    def _compute(self, groups: list[Tensor]) -> list[list[WindowResult]]:
        return list(map(self._results, self.scorer.backbone(groups, self._taps)))

    def _results(self, read: Mapping[Tap, Tensor]) -> list[WindowResult]:
        found = [(heads(read), *heads.details(read)) for heads in self.scorer.stored]
        quality, by_network = _fetched(read[QUALITY][:, 0]), []
        for outputs, steps, trust in found:
            each = [None] * len(quality) if steps is None else _fetched(steps)
            by_network.append(map(Reading, _fetched(outputs), quality, each, trust.tolist()))
        names = self.scorer.names
        return [dict(zip(names, own, strict=True)) for own in zip(*by_network, strict=True)]


def _fetched(tensor: Tensor) -> Any:
    return tensor.cpu().numpy().copy()  # which lets go of PyTorch's buffers
