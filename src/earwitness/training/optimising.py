"""The optimiser and its learning rates."""

import math

from torch import nn
from torch.optim import AdamW

from earwitness.training.recipe import OptimiserSettings


def new_optimiser(learner: nn.Module, settings: OptimiserSettings) -> AdamW:
    special = {
        "head.fusion.": settings.fusion_rate,
        "backbone.encoder.": settings.encoder_rate,
        "backbone.prompts.": settings.prompt_rate,
    }
    groups: dict[float, list[nn.Parameter]] = {}
    for name, weight in learner.named_parameters():
        if weight.requires_grad:
            rate = next((r for start, r in special.items() if name.startswith(start)), None)
            groups.setdefault(rate or settings.rate, []).append(weight)
    return AdamW(
        [{"params": weights, "lr": rate, "initial_lr": rate} for rate, weights in groups.items()],
        weight_decay=settings.weight_decay,
        fused=True,
    )


def rate_factor(settings: OptimiserSettings, step: int, steps_per_epoch: int, epochs: int) -> float:
    steps = steps_per_epoch * epochs
    warm_up = min(settings.warm_up_steps, steps // 10)
    if step < warm_up:
        return (step + 1) / warm_up
    match settings.schedule:
        case "constant":
            return 1
        case "halving":
            return 0.5 ** (step // steps_per_epoch // settings.halving_epochs)
        case "cosine":
            return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
