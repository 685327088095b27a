"""BatchNorm's statistics, measured with the weights that will be scored.

The running averages trail weights that still move, and were taken with dropout on. After a short
or fast run, they alone can take a head that has learned back to chance.
"""

from collections.abc import Iterable, Sequence

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from earwitness.training.examples import Example
from earwitness.training.learner import Learner

WINDOWS = 512


@torch.no_grad()
def measure(learner: Learner, batches: Iterable[Sequence[Example]]) -> None:
    """Draws no batch unless the head has a BatchNorm."""
    momenta = {m: m.momentum for m in learner.head.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    learner.eval()
    for norm in momenta:
        norm.train().momentum = None  # a plain mean over the batches
        if norm.num_batches_tracked is not None:
            norm.num_batches_tracked.zero_()
    for batch in filter(None, batches):
        learner.outputs(batch)
    for norm, momentum in momenta.items():
        norm.eval().momentum = momentum
