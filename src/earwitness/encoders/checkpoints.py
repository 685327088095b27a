"""Gives a PyTorch module the weights of a published checkpoint."""

import pickle
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from earwitness.errors import ModelError
from earwitness.pretrained.hub import first_of, read_config
from earwitness.pretrained.tensors import Arrays, read_tensors

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def read_pickled(path: Path) -> dict[str, Tensor]:
    """A `torch.save` file. Nothing but tensors is unpickled."""
    try:
        return dict(torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path)))
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        raise ModelError(f"{path}: damaged, or holds more than tensors") from None


def _read_weights(
    name: str, revision: str | None, wanted: Callable[[str], bool]
) -> dict[str, Tensor]:
    """The wanted tensors of a transformers checkpoint. Of shards, nothing else is downloaded."""
    if not (path := first_of(name, revision, WEIGHT_FILES)):
        raise ModelError(f"{name}: has neither model.safetensors nor pytorch_model.bin")
    if path.suffix == ".bin":
        return {key: tensor for key, tensor in read_pickled(path).items() if wanted(key)}
    shards = {path.name}
    if path.suffix == ".json":
        shards = {
            str(f) for key, f in read_config(path).get("weight_map", {}).items() if wanted(key)
        }
    found: Arrays = {}
    for shard in sorted(shards):
        if Path(shard).name != shard:
            raise ModelError(f"{path}: the shard {shard!r} is not a plain file name")
        found |= read_tensors(name, revision, shard, wanted)
    return {key: torch.from_numpy(array) for key, array in found.items()}


def with_new_weight_norm(key: str) -> str:
    """A tensor's name as PyTorch's present weight norm has it. Published files use the old one."""
    key = key.replace(".weight_g", ".parametrizations.weight.original0")
    return key.replace(".weight_v", ".parametrizations.weight.original1")


def fill(module: nn.Module, tensors: dict[str, Tensor], name: str) -> None:
    """Give a module, which may be on the meta device, every one of its weights."""
    expected = module.state_dict()
    for key, slot in expected.items():
        if key not in tensors:
            raise ModelError(f"{name}: the weights lack {key}")
        if tensors[key].shape != slot.shape:
            raise ModelError(f"{name}: the shape of {key} does not fit the configuration")
    # Copied, so that the file behind a memory map may change.
    owned = {key: tensors[key].to(slot.dtype, copy=True) for key, slot in expected.items()}
    module.load_state_dict(owned, assign=True)


def load_weights(
    module: nn.Module, name: str, revision: str | None, renamed: Callable[[str], str]
) -> None:
    """`fill` from a transformers checkpoint; `renamed` maps its tensor names to the module's."""
    keys = set(module.state_dict())
    tensors = _read_weights(name, revision, lambda key: renamed(key) in keys)
    fill(module, {renamed(key): tensor for key, tensor in tensors.items()}, name)


@contextmanager
def building(name: str) -> Iterator[None]:
    """Modules made here have no weights yet, and a bad configuration is a named error."""
    try:
        with torch.device("meta"):
            yield
    except Exception as error:  # Each library refuses a configuration in its own way.
        raise ModelError(f"{name}: its configuration cannot be built: {error!r}") from None


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
