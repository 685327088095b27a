"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from earwitness.errors import DataError
from earwitness.models.readings import Readings
from earwitness.networks.stored_heads import learned_state
from earwitness.prefetching import prefetched
from earwitness.progress import progress
from earwitness.training import batch_norms
from earwitness.training.checkpoint import Checkpoint
from earwitness.training.examples import Example, Examples
from earwitness.training.learner import Learner
from earwitness.training.optimising import new_optimiser, rate_factor
from earwitness.training.recipe import Recipe
from earwitness.training.tasks import Task
from earwitness.training.team import Team

log = logging.getLogger("earwitness")
CHECKPOINT_SECONDS = 120
FAR_ABOVE_CHANCE = 1.5
Indices = NDArray[np.intp]


def derived_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def epoch_order(repeats: Sequence[float], seed: int) -> Indices:
    """Shuffled indices, each `repeats` times; a fraction is met by a random share of them."""
    rng, counts = np.random.default_rng(seed), np.asarray(repeats)
    drawn = []
    for count in np.unique(counts):
        members = rng.permutation(np.flatnonzero(counts == count))
        drawn.append(np.resize(members, math.ceil(count * len(members))))
    return rng.permutation(np.concatenate(drawn))


class Loop:
    def __init__(
        self,
        recipe: Recipe,
        task: Task,
        learner: Learner,
        examples: Examples,
        team: Team,
        checkpoint: Path,
        filler: Example,
    ) -> None:
        """`filler` stands in, with no weight, when a process has no example for a step."""
        self.recipe, self.task, self.learner, self._filler = recipe, task, learner, filler
        self.examples, self.team = examples, team
        self.optimiser = new_optimiser(learner, recipe.optimiser)
        self.state = Checkpoint(checkpoint, learner, self.optimiser)
        if checkpoint.exists():
            self.state.resume()
            log.info("Resuming after step %d", self.state.position.step)
        self.module: nn.Module = learner
        if team.size > 1:
            self.module = DistributedDataParallel(learner, find_unused_parameters=True)
        self.steps = math.ceil(len(epoch_order(task.split.repeats, 0)) / recipe.batch_size)
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def run(self, report: Callable[[], None]) -> list[Readings | None]:
        """Leaves the kept epoch's weights in the learner, and returns its development readings.

        `report` is called after each epoch.
        """
        recipe, position = self.recipe, self.state.position
        kept = None
        with progress("Training", self.steps * recipe.epochs, "steps") as advance:
            advance(position.step)
            for epoch in range(len(position.history), recipe.epochs):
                self._train_epoch(epoch, advance)
                batch_norms.measure(self.learner, self._sample())
                readings = self._read_dev()
                eer = self.task.error_rate(readings) if readings else None
                earlier = [row["dev_eer"] for row in position.history]
                if recipe.keep == "last":
                    kept = readings
                elif all(eer <= other for other in earlier):
                    kept = readings
                    self.state.best = {
                        name: tensor.to("cpu", copy=True)
                        for name, tensor in learned_state(self.learner).items()
                    }
                loss = position.epoch_loss / self.steps
                position.history.append({"epoch": epoch + 1, "loss": loss, "dev_eer": eer})
                position.epoch_loss = 0
                report()
        if self.team.leads:
            self.state.write()
            loss, chance = position.history[-1]["loss"], self.task.chance_loss
            if loss > FAR_ABOVE_CHANCE * chance:
                log.warning(
                    "%s has not learned: its last epoch's loss is %.2f, and guessing gives %.2f. "
                    "Check the scale of the head's inputs, and lower optimiser.rate",
                    *(recipe.name, loss, chance),
                )
        self.learner.load_state_dict(self.state.best, strict=False)
        return self._read_dev() if kept is None else kept

    def _train_epoch(self, epoch: int, advance: Callable[[float], None]) -> None:
        recipe, split, position = self.recipe, self.task.split, self.state.position
        order = epoch_order(split.repeats, derived_seed(recipe.seed, epoch))

        def load(step: int) -> tuple[Indices, Indices, list[Example | None]]:
            batch = order[step % self.steps * recipe.batch_size :][: recipe.batch_size]
            own = batch[self.team.rank :: self.team.size]
            views, seed = [split.train[index] for index in own], derived_seed(recipe.seed, step)
            return batch, own, self.examples.to_train(views, seed) if views else []

        self.learner.train()
        steps = range(position.step, (epoch + 1) * self.steps)
        for batch in prefetched(load, steps, self.learner.loaders):
            self._step(*batch)
            advance(1)
            if self.team.leads and time.monotonic() >= self._due:
                self.state.write()
                self._due = time.monotonic() + CHECKPOINT_SECONDS

    def _step(self, batch: Indices, own: Indices, examples: list[Example | None]) -> None:
        """`own` is this process's part of `batch`."""
        recipe, task, position = self.recipe, self.task, self.state.position
        torch.manual_seed(derived_seed(recipe.seed, position.step, self.team.rank))
        factor = rate_factor(recipe.optimiser, position.step, self.steps, recipe.epochs)
        for group in self.optimiser.param_groups:
            group["lr"] = factor * group["initial_lr"]

        share = self.team.size / task.weights[batch].sum()  # the processes' gradients are averaged
        rows = [(e, task.classes[i], share) for e, i in zip(examples, own, strict=True) if e]
        rows = rows or [(self._filler, 0, 0)]
        size, total = math.ceil(len(rows) / recipe.accumulation), 0.0
        for start in range(0, len(rows), size):
            windows, classes, shares = zip(*rows[start : start + size], strict=True)
            team = self.module if isinstance(self.module, DistributedDataParallel) else None
            with team.no_sync() if team and start + size < len(rows) else nullcontext():
                loss = self.module(windows, torch.tensor(classes), torch.tensor(shares).float())
                loss.backward()
            total += loss.item()
        total = sum(self.team.gather(total)) / self.team.size
        if not math.isfinite(total):
            raise DataError(f"the loss is not finite at step {position.step}; lower optimiser.rate")
        if recipe.optimiser.clip_norm:
            nn.utils.clip_grad_norm_(self.learner.parameters(), recipe.optimiser.clip_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()
        position.step += 1
        position.epoch_loss += total

    def _sample(self) -> Iterator[list[Example]]:
        """Batches of training windows, the same in every epoch and process."""
        recipe, split = self.recipe, self.task.split
        order = epoch_order(split.repeats, recipe.seed)[: batch_norms.WINDOWS]
        size = math.ceil(recipe.batch_size / recipe.accumulation / self.team.size)

        def load(batch: Indices) -> list[Example]:
            views = [split.train[index] for index in batch]
            return list(filter(None, self.examples.to_train(views, recipe.seed)))

        batches = np.array_split(order, math.ceil(len(order) / size))
        yield from prefetched(load, batches, self.learner.loaders)

    def _read_dev(self) -> list[Readings | None]:
        dev, team = self.task.split.dev, self.team
        own = dev[team.rank :: team.size]
        readings: list[Readings | None] = [None] * len(dev)
        scores = self.recipe.task == "detection"
        for rank, part in enumerate(
            team.gather(self.learner.read(self.examples.to_score, own, scores=scores))
        ):
            readings[rank :: team.size] = part
        return readings
