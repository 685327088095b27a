"""From a recipe and manifests to a model folder."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.errors import DataError, UsageError
from earwitness.files import cache_folder, write_text
from earwitness.hardware import device_name
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import (
    StoredModel,
    read_model,
    refuse_to_overwrite,
    write_model,
)
from earwitness.models.readings import Readings
from earwitness.models.taps import QUALITY, taps_of
from earwitness.networks.backbone import Backbone
from earwitness.networks.stored_heads import input_width, learned_state, new_head
from earwitness.training import checks, finishing, history
from earwitness.training.augmentation import MANIFESTS, Augmenter
from earwitness.training.cache import FeatureCache
from earwitness.training.examples import CachedExamples, Example, Examples, LiveExamples, stacked
from earwitness.training.learner import Learner
from earwitness.training.loop import Loop, derived_seed
from earwitness.training.losses import SpeakerLoss
from earwitness.training.plan import Split, plan
from earwitness.training.recipe import Recipe
from earwitness.training.tasks import Task, scored
from earwitness.training.team import ALONE, Team, assemble
from earwitness.training.views import View, Viewer
from earwitness.training.warm_start import scaled_like, warm_start

log = logging.getLogger("earwitness")
UNFINISHED = ".unfinished"
PROBING_WINDOWS = 8


def train(
    recipe: Recipe,
    manifests: Sequence[str | Path],
    dev: str | Path | Sequence[str | Path] | None,
    output: str | Path,
    *,
    device: str = "auto",
    overwrite: bool = False,
    onto: str | Path | None = None,
    tensorboard: str | Path | None = None,
) -> StoredModel:
    """Train, calibrate and write a model. Run again after a kill, it goes on where it was.

    `onto` is a model whose other half, detector or speaker head, the new one keeps.
    `tensorboard` is a folder for its event files.
    """
    refuse_to_overwrite(Path(output), overwrite)
    base = read_model(onto) if onto else None
    devs = [dev] if isinstance(dev, str | os.PathLike) else dev or []
    clips = {name: read_manifest(name) for name in [*manifests, *devs]}
    for name, listed in clips.items():
        checks.require_fit(listed, recipe.task, name)
    with assemble(torch.device(device_name(device))) as (team, own_device):
        lists = [clips[name] for name in manifests]
        run = Run(recipe, lists, [clip for name in devs for clip in clips[name]], own_device, team)
        run.board = history.Board(Path(tensorboard)) if tensorboard else None
        run.check()
        return run.train(Path(output), overwrite=overwrite, base=base)


class Run:
    def __init__(
        self,
        recipe: Recipe,
        manifests: Sequence[Sequence[Clip]],
        dev: Sequence[Clip],
        device: torch.device,
        team: Team = ALONE,
        viewer: Viewer | None = None,
    ) -> None:
        """Runs that hear clips alike may share a `viewer`, so that each file is hashed once."""
        if name := recipe.warm_start.model:
            recipe = scaled_like(recipe, read_model(name))
        self.recipe = recipe = recipe.model_copy(update={"encoder": recipe.encoder.pinned()})
        self.manifests, self.dev, self.device, self.team = manifests, dev, device, team
        assert recipe.encoder.depth
        self.taps = taps_of(recipe.head, recipe.encoder.depth)
        input_width(recipe.head, recipe.encoder)  # refuses a misfit before anything is encoded
        self.splits = plan(recipe, manifests, dev)
        self.views = list(dict.fromkeys(v for s in self.splits for v in (*s.train, *s.dev)))
        self.viewer = viewer or Viewer(recipe.windows, recipe.data.crop, Augmenter(recipe.augment))
        self.board: history.Board | None = None
        self.cache = None
        self.examples: Examples = LiveExamples(self.viewer)
        if recipe.cached:
            folder, cap = recipe.cache.folder or cache_folder() / "features", recipe.cache.gigabytes
            self.cache = FeatureCache(folder, cap, recipe.encoder, self.viewer, device)
            memory = recipe.cache.memory_gigabytes * 1e9
            self.examples = CachedExamples(self.cache, self.taps, recipe.data.frames, memory)

    def check(self) -> None:
        clips = [clip for listed in self.manifests for clip in listed]
        for split in self.splits:
            Task(self.recipe, split)
        self.viewer.hash_all([*clips, *self.dev], self.team)
        if not self.cache:  # filling the cache reads every clip before the first step
            checks.require_readable([*clips, *self.dev])
        if self.team.leads:
            checks.warn_of_overlap(clips, self.dev, self.viewer)
            if self.recipe.task == "detection":
                checks.warn_of_shortcuts(clips)

    def train(
        self, output: Path, *, overwrite: bool = False, base: StoredModel | None = None
    ) -> StoredModel:
        recipe = self.recipe
        refuse_to_overwrite(output, overwrite)
        self._claim(output / UNFINISHED, overwrite)
        start = self._starting_model(output / UNFINISHED / "first-stage")
        tensors: dict[str, Any] = {}
        views: list[View] = []
        readings: list[Readings] = []
        histories: dict[int, Any] = {}
        splits = self._usable_splits()
        with _training_arithmetic(self.device):
            for fold, split in enumerate(splits):
                learner, found = self._train_fold(fold, split, start, output, histories)
                held_out, found_there = scored(split.dev, found)
                views, readings = views + held_out, readings + found_there
                tensors |= _stored_weights(learner, fold, recipe.stored_as)
            if recipe.task == "speaker" and recipe.calibration.cohort_top and views:
                others = finishing.cohort_views(split.train)
                tensors["cohort"] = finishing.cohort(
                    learner.read(self.examples.to_score, others, scores=False)
                )
        trained = recipe, self._network(len(splits)), tensors, views, readings
        if recipe.task == "speaker":
            model = finishing.speaker_model(*trained)
        else:
            adapts = recipe.warm_start.parts == "all" and not recipe.warm_start.recipe
            model = finishing.detector(
                *trained, start.config.detector if start and adapts else None
            )
        model = model.completed_by(base) if base else model
        if self.team.leads:
            history.write_log(output, histories)
            history.draw_curves(output, histories)
            write_model(output, model, overwrite=overwrite)
            shutil.rmtree(output / UNFINISHED)
        self.team.wait()
        return model

    def fit(self, scratch: Path) -> Learner:
        """Train on the first split only, and neither calibrate nor write a model."""
        start = self._starting_model(scratch / "first-stage")
        with _training_arithmetic(self.device):
            return self._train_fold(0, self._usable_splits()[0], start, scratch, {})[0]

    def _claim(self, folder: Path, overwrite: bool) -> None:
        """Checkpoints are resumed only by the same recipe and data, from the same start."""
        digest = hashlib.sha256(self.recipe.model_dump_json(exclude={"cache"}).encode())
        if name := self.recipe.warm_start.model:
            digest.update(read_model(name).version.encode())
        for view in self.views:
            digest.update(
                self.viewer.identity(view) + f"{view.clip.label}{view.clip.speaker}".encode()
            )
        mark = folder / "run"
        same = mark.exists() and mark.read_text() == digest.hexdigest()
        if not same and not overwrite and any(folder.glob("**/*.safetensors")):
            raise UsageError(
                f"{folder.parent}: holds an unfinished run of another recipe, data or start; "
                "finish that, choose another folder, or use --overwrite"
            )
        for path in (folder.parent / name for name in history.FILES):
            if path.exists() and not (folder.exists() or overwrite):
                raise UsageError(
                    f"{path}: exists already; choose another folder or use --overwrite"
                )
        self.team.wait()
        if self.team.leads and not same:
            shutil.rmtree(folder, ignore_errors=True)
            write_text(mark, digest.hexdigest())
        self.team.wait()

    def _starting_model(self, folder: Path) -> StoredModel | None:
        if not (first := self.recipe.first_stage()):
            return read_model(name) if (name := self.recipe.warm_start.model) else None
        if (folder / "config.json").exists():
            return read_model(folder)
        log.info("Training %s first, to start from it", first.name)
        run = Run(first, self.manifests, self.dev, self.device, self.team)
        run.board = self.board
        return run.train(folder, overwrite=True)

    def _usable_splits(self) -> list[Split]:
        if not (cache := self.cache):
            return self.splits
        cache.fill(self.views, self.taps, self.team)
        usable = {view for view in self.views if cache.read(cache.key(view), QUALITY)}
        if left_out := len(self.views) - len(usable):
            log.info("Left out %d of %d views with too little speech", left_out, len(self.views))
        return [split.keeping(usable) for split in self.splits]

    def _train_fold(
        self,
        fold: int,
        split: Split,
        start: StoredModel | None,
        output: Path,
        histories: dict[int, Any],
    ) -> tuple[Learner, list[Readings | None]]:
        recipe = self.recipe.model_copy(update={"seed": derived_seed(self.recipe.seed, fold)})
        task = Task(recipe, split)
        learner, filler = self._new_learner(recipe, task)
        if start:
            warm_start(learner, start, recipe, fold)
        checkpoint = output / UNFINISHED / f"fold-{fold}.safetensors"
        loop = Loop(recipe, task, learner, self.examples, self.team, checkpoint, filler)
        rows = histories[fold + 1] = loop.state.position.history

        def report() -> None:
            if self.team.leads:
                if self.board:
                    self.board.write(f"{recipe.name}-{fold + 1}", rows[-1])
                # The log of a model that is being overwritten stays with it until the end.
                taken = (output / "config.json").exists()
                history.write_log(output / UNFINISHED if taken else output, histories)
                log.info(
                    "%s", history.summary(rows[-1], fold + 1 if len(self.splits) > 1 else None)
                )

        return learner, loop.run(report)

    def _new_learner(self, recipe: Recipe, task: Task) -> tuple[Learner, Example]:
        """With one of its examples."""
        torch.manual_seed(recipe.seed)
        head = new_head(recipe.head, recipe.encoder)
        backbone = None if self.cache else Backbone(recipe.encoder, self.device)
        if backbone and not recipe.encoder.frozen:
            backbone.encoder.checkpointing = recipe.checkpointing
        learner = Learner(head, self.taps, backbone, self.device).to(self.device).eval()
        step = -(-len(task.split.train) // (head.priming_windows or PROBING_WINDOWS))
        drawn = self.examples.to_train(task.split.train[::step], 0)
        if not (sample := list(filter(None, drawn))):
            raise DataError("the training clips hold too little speech")
        with torch.no_grad():
            classes = torch.tensor(task.classes[::step][list(map(bool, drawn))]).to(self.device)
            if head.priming_windows:
                orders, groups = zip(*stacked(sample, self.device), strict=True)
                in_order = torch.cat([classes[order] for order in orders])
                head.prime((next(learner.features([group])) for group in groups), in_order)
            learner.loss = task.new_loss(learner.outputs(sample[:1]).shape[1]).to(self.device)
            if head.priming_windows and isinstance(learner.loss, SpeakerLoss):
                learner.loss.start_at(learner.outputs(sample), classes)
        return learner, sample[0]

    def _network(self, heads: int) -> NetworkConfig:
        recipe = self.recipe
        local: Any = {"cache": True, "augment": {*MANIFESTS}, "warm_start": {"model"}}
        shown_elsewhere = dict.fromkeys(("encoder", "windows", "head"), True)
        return NetworkConfig(
            encoder=recipe.encoder,
            windows=recipe.windows,
            head=recipe.head,
            heads=heads,
            recipe=recipe.model_dump(mode="json", exclude=local | shown_elsewhere),
        )


def _stored_weights(learner: Learner, fold: int, float_type: str) -> dict[str, Any]:
    """What a model keeps of a learner, by its stored names: the head and the tuned backbone."""
    prefixes = {"head": f"heads.{fold}", "backbone": "backbone"}
    stored = {}
    for name, tensor in learned_state(learner).items():
        part, rest = name.split(".", 1)
        if part in prefixes:
            array = tensor.cpu().numpy()
            key = f"{prefixes[part]}.{rest}"
            stored[key] = array.astype(float_type) if tensor.is_floating_point() else array
    return stored


@contextmanager
def _training_arithmetic(device: torch.device) -> Iterator[None]:
    """Repeatable kernels on a GPU; on a CPU, no denormals, which saturated attention breeds."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    if device.type == "cuda":
        torch.use_deterministic_algorithms(True, warn_only=True)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        if device.type == "cuda":
            torch.use_deterministic_algorithms(was_deterministic)
