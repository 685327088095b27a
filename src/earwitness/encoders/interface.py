"""The interface that every encoder family implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class Encoded(NamedTuple):
    """One batch of equally long windows."""

    layers: Sequence[Tensor]
    """Each block's output, `[batch, frames, width]`."""
    units: Mapping[int, Sequence[Tensor]] = {}
    """By layer, from 1: the hidden units of each feed-forward module, `[batch, frames, units]`."""


class Encoder(nn.Module, ABC):
    """The first `depth` layers of a pretrained encoder, from 16 kHz samples on.

    No layer hears padding, so an item's output does not depend on the others in its batch. An
    encoder stays in evaluation mode, even while it is tuned; gradients still flow through it.
    """

    takes_prompts: ClassVar[bool] = False

    width: int
    full_parameters: int
    """Parameters of the encoder at its published depth."""
    checkpointing = False
    """Recompute each block's activations in the backward pass."""

    @property
    @abstractmethod
    def blocks(self) -> nn.ModuleList:
        """The layers kept, lowest first."""

    @property
    def depth(self) -> int:
        return len(self.blocks)

    @abstractmethod
    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        """Map `[batch, samples]` to each block's raw output, `[batch, frames, width]`.

        `prompts` is `[depth, batch, tokens, width]`. Each block reads its own prompts before the
        audio frames; their outputs are dropped.
        """

    def encode_groups(
        self, groups: Sequence[Tensor], opened: Collection[int] = ()
    ) -> list[Encoded]:
        """`forward` for several batches, each of its own length.

        A family that has `EncoderSource.units` also gives those of the layers in `opened`.
        """
        return [Encoded(self(waveforms)) for waveforms in groups]

    def run_block(self, block: nn.Module, *arguments: object, **options: object) -> object:
        """Call one block, under activation checkpointing if that is on."""
        if self.checkpointing:
            return checkpoint(
                lambda *given: block(*given, **options), *arguments, use_reentrant=False
            )
        return block(*arguments, **options)

    def train(self, mode: bool = True) -> "Encoder":
        return super().train(False)
