"""Names for finished work that change whenever its result could, and only then."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import torch

from earwitness.corpora.manifest import Clip
from earwitness.files import cache_folder
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.folder import read_model
from earwitness.networks.backbone import precision_of
from earwitness.pretrained.sources import resolve
from earwitness.training.augmentation import Augmenter
from earwitness.training.recipe import Recipe
from earwitness.training.run import Run
from earwitness.training.views import PREPROCESSING_VERSION, Viewer
from earwitness.workers import Workers


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Viewers:
    """One viewer for each way of hearing clips, so that a study hashes each file once."""

    def __init__(self) -> None:
        self._viewers: dict[object, Viewer] = {}

    def of(self, recipe: Recipe) -> Viewer:
        if (key := (recipe.windows, recipe.data.crop, recipe.augment)) not in self._viewers:
            self._viewers[key] = Viewer(recipe.windows, recipe.data.crop, Augmenter(recipe.augment))
        return self._viewers[key]

    def run(self, recipe: Recipe, train: Any, dev: Any, device: torch.device) -> Run:
        return Run(recipe, train, dev, device, viewer=self.of(recipe))

    def recipe_digest(self, recipe: Recipe) -> str:
        """A first stage counts by its own settings, and a model to start from by its weights."""
        unused: Any = {
            "name": True,
            "cache": {"folder", "gigabytes", "memory_gigabytes"},
            "augment": True,
            "warm_start": {"model", "recipe", "epochs"},
        }
        start = read_model(name).version if (name := recipe.warm_start.model) else None
        if first := recipe.first_stage():
            start = self.recipe_digest(first)
        return digest(
            PREPROCESSING_VERSION,
            recipe.model_dump(mode="json", exclude=unused),
            resolve(recipe.encoder.name, recipe.encoder.revision).identity,
            self.of(recipe).augmenter.identity,
            start,
        )

    def clips_digest(self, recipe: Recipe, clips: Sequence[Clip]) -> str:
        """Of the audio, and of the columns that decide sampling, folds and trials."""
        hashed, viewer = hashlib.sha256(), self.of(recipe)
        viewer.hash_all(clips)
        for clip in clips:
            columns = map(clip.columns.get, ("corpus", "session"))
            row = clip.id, clip.label, clip.speaker, clip.system, *columns
            hashed.update(viewer.digest(clip) + ascii(row).encode())
        return hashed.hexdigest()[:16]


class Settler:
    """Fixes what a recipe leaves to the machine, so that every node does the same."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._precisions: dict[EncoderSettings, str] = {}

    def __call__(self, recipe: Recipe) -> Recipe:
        if (encoder := recipe.encoder) not in self._precisions:
            self._precisions[encoder] = self._workers.submit(_precision, encoder).result()
        folder = (recipe.cache.folder or cache_folder() / "features").resolve()
        return recipe.model_copy(
            update={
                "encoder": encoder.model_copy(update={"precision": self._precisions[encoder]}),
                "cache": recipe.cache.model_copy(update={"folder": folder}),
            }
        )


def _precision(device: str, encoder: EncoderSettings) -> str:
    return precision_of(encoder, torch.device(device))
