"""The state of an unfinished run, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from earwitness.errors import DAMAGE, ModelError
from earwitness.files import replacing
from earwitness.networks.stored_heads import learned_state


@dataclass
class Position:
    step: int = 0
    """Optimiser steps done. Every random draw follows from the seed and this."""
    epoch_loss: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Checkpoint:
    path: Path
    learner: nn.Module
    optimiser: Optimizer
    position: Position = field(default_factory=Position)
    best: dict[str, Tensor] = field(default_factory=dict)

    def write(self) -> None:
        moments = self.optimiser.state_dict()["state"]
        parts = {"now": learned_state(self.learner), "best": self.best}
        parts |= {str(index): state for index, state in moments.items()}
        tensors = {
            f"{part}/{name}": tensor.contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        with replacing(self.path) as partial:
            try:
                save_file(tensors, partial, {"position": json.dumps(asdict(self.position))})
            except SafetensorError as error:
                raise ModelError(f"{self.path}: cannot be written: {error}") from None

    def resume(self) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                self.position = Position(**json.loads(file.metadata()["position"]))
                for key in file.keys():  # noqa: SIM118
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
            self.learner.load_state_dict(parts.pop("now"), strict=False)
        except (*DAMAGE, SafetensorError) as error:
            raise ModelError(f"{self.path}: damaged ({error}); use --overwrite") from None
        self.best = parts.pop("best", {})
        moments = {int(index): state for index, state in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
