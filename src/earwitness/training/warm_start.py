"""Starts a learner from the weights of a trained model."""

import torch

from earwitness.errors import UsageError
from earwitness.models.config import NetworkConfig
from earwitness.models.folder import StoredModel
from earwitness.training.learner import Learner
from earwitness.training.recipe import Recipe


def scaled_like(recipe: Recipe, model: StoredModel) -> Recipe:
    """Weights make sense only with their inputs scaled as they were in training."""
    theirs = _network(model, recipe)[1].head
    switches = {key: getattr(theirs, key) for key in recipe.head.scalings if key in theirs.scalings}
    return recipe.model_copy(update={"head": recipe.head.model_copy(update=switches)})


def _network(model: StoredModel, recipe: Recipe) -> tuple[str, NetworkConfig]:
    """With the start of its tensors' names."""
    config = model.config
    network: object = None
    if recipe.task == "detection" and config.detector and len(config.detector.members) == 1:
        prefix, network = "detector.0.", config.detector.members[0].network
    elif recipe.task == "speaker" and config.speaker:
        prefix, network = "speaker.", config.speaker.network
    if not isinstance(network, NetworkConfig):
        raise UsageError(f"{config.name}: has no single {recipe.task} network to start from")
    return prefix, network


def warm_start(learner: Learner, model: StoredModel, recipe: Recipe, fold: int) -> None:
    """Each fold starts from one of the model's heads in turn."""
    config, (prefix, network) = model.config, _network(model, recipe)
    if network.encoder.name != recipe.encoder.name:
        raise UsageError(
            f"{config.name}: is built on {network.encoder.name}, not {recipe.encoder.name}"
        )
    head = model.under(f"{prefix}heads.{fold % network.heads}.")
    given = {f"head.{name}": tensor for name, tensor in head.items()}
    given |= {f"backbone.{name}": t for name, t in model.under(f"{prefix}backbone.").items()}
    if recipe.warm_start.parts == "fusion":
        given = {name: t for name, t in given.items() if name.startswith("head.fusion.")}
    own = learner.state_dict()
    if not getattr(recipe.head, "novelty", 0):
        given = {name: t for name, t in given.items() if not name.startswith("head.novelty.")}
    misfits = [name for name, t in given.items() if name not in own or own[name].shape != t.shape]
    if misfits or not given:
        part = misfits[0] if misfits else recipe.warm_start.parts
        raise UsageError(f"{config.name}: cannot warm-start {recipe.name}; they differ in {part}")
    learner.load_state_dict({name: torch.tensor(t) for name, t in given.items()}, strict=False)
