"""An encoder as a model uses it: cut, perhaps prompted or partly tuned, on a device."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from earwitness.audio.waveform import Waveform
from earwitness.encoders import int8
from earwitness.encoders.base import Encoded
from earwitness.encoders.loading import load_encoder, resolve
from earwitness.encoders.precision import Precision, autocast, choose_precision
from earwitness.errors import UsageError
from earwitness.models.batching import Batcher, Result
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.prompts import Prompts
from earwitness.models.taps import Tap


def precision_of(settings: EncoderSettings, device: torch.device) -> Precision:
    family = resolve(settings.name, settings.revision).family
    quantisable = settings.frozen and family == "w2v-bert"
    return choose_precision(settings.precision, device, quantisable=quantisable)


def tensor_batcher(
    compute: Callable[[list[Tensor]], Sequence[Sequence[Result]]], device: torch.device
) -> Batcher[Result]:
    """`compute` gets groups of `[windows, samples]` on `device`."""

    def start_thread() -> None:
        torch.get_num_threads()  # a thread's first use resets its count
        torch.set_num_threads(1)
        if device.type == "cuda":  # so that one batch is sent while another is encoded
            torch.cuda.set_stream(torch.cuda.Stream(device))

    @torch.inference_mode()
    def on_device(groups: list[list[Waveform]]) -> Sequence[Sequence[Result]]:
        sizes = [len(group) * len(group[0]) for group in groups]
        staged = torch.empty(sum(sizes), pin_memory=device.type == "cuda")
        np.concatenate([window for group in groups for window in group], out=staged.numpy())
        parts = staged.to(device, non_blocking=True).split(sizes)
        return compute([part.view(len(g), -1) for part, g in zip(parts, groups, strict=True)])

    if device.type == "cuda":
        torch.cuda.synchronize(device)  # the weights arrive on another stream
    return Batcher(on_device, device.type, torch.get_num_threads(), start_thread)


class Backbone(nn.Module):
    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__()
        self.device, self.precision = device, precision_of(settings, device)
        self.encoder = load_encoder(resolve(settings.name, settings.revision), settings.depth)
        self.prompts = None
        if prompts := settings.prompts:
            if not self.encoder.takes_prompts:
                raise UsageError(f"{settings.name}: prompts need W2V-BERT or the wav2vec2 family")
            shape = self.encoder.depth, self.encoder.width
            self.prompts = Prompts(*shape, prompts.plain, prompts.wavelet, prompts.dropout)
        if settings.tuned_layers == "all":
            self.encoder.requires_grad_()
        elif settings.tuned_layers:
            self.encoder.blocks[-settings.tuned_layers :].requires_grad_()
        if self.precision == "int8":
            int8.quantise(self.encoder.blocks)
        elif self.precision == "bfloat16":  # autocast would convert frozen weights on every call
            for part in self.encoder.blocks.modules():
                if isinstance(part, nn.Linear) and not part.weight.requires_grad:
                    part.bfloat16()
        self.to(device)

    def forward(self, groups: Sequence[Tensor], taps: Collection[Tap]) -> list[dict[Tap, Tensor]]:
        """Read `taps` off each group of `[windows, samples]`."""
        opened = {tap.layers[0] for tap in taps if tap.form == "units"}
        with autocast(self.device, self.precision):
            if self.prompts is not None:
                outputs = [Encoded(self.encoder(g, self.prompts(g.shape[0]))) for g in groups]
            elif torch.is_grad_enabled() and not opened:
                outputs = [Encoded(self.encoder(group)) for group in groups]
            else:
                outputs = self.encoder.encode_groups(groups, opened)
        return [
            {tap: tap.read(group, encoded) for tap in taps}
            for group, encoded in zip(groups, outputs, strict=True)
        ]
