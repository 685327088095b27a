"""Heads, encoders and losses of other packages.

Register one by a call, or name the module that makes the calls in the entry point group
`earwitness.extensions`. A recipe or a model folder holds only the registered name, never code.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal, NamedTuple

from earwitness.errors import UsageError

GROUP = "earwitness.extensions"
Kind = Literal["head", "encoder", "loss"]
_registered: dict[Kind, dict[str, Any]] = {"head": {}, "encoder": {}, "loss": {}}


class EncoderFamily(NamedTuple):
    load: Callable[[str, str | None, int], Any]
    sizes: Callable[[Mapping[str, Any]], tuple[int, int]]


def register_head(kind: str, build: Callable[..., Any]) -> None:
    """`build(layers, width, outputs, **options)` gives a `networks.heads.head.Head`."""
    _registered["head"][kind] = build


def register_loss(name: str, build: Callable[..., Any]) -> None:
    """`build(size, classes, **options)` gives a module from a head's outputs, `[batch, size]`, and
    their classes to each example's loss."""
    _registered["loss"][name] = build


def register_encoder(
    model_type: str,
    load: Callable[[str, str | None, int], Any],
    sizes: Callable[[Mapping[str, Any]], tuple[int, int]],
) -> None:
    """For checkpoints whose `config.json` has this `model_type`. `load(name, revision, depth)`
    gives an `encoders.interface.Encoder`, and `sizes(config)` its full depth and its width."""
    _registered["encoder"][model_type] = EncoderFamily(load, sizes)


def registered(kind: Kind) -> Mapping[str, Any]:
    _load_entry_points()
    return _registered[kind]


def built(kind: Kind, name: str, *sizes: int, options: Mapping[str, Any]) -> Any:
    if name not in registered(kind):
        raise UsageError(f"no {kind} is called {name!r}; install the package that registers it")
    try:
        return _registered[kind][name](*sizes, **options)
    except TypeError as error:
        raise UsageError(f"the {kind} {name!r} cannot be built: {error}") from None


@cache
def _load_entry_points() -> None:
    for point in entry_points(group=GROUP):
        try:
            point.load()
        except ImportError as error:
            raise UsageError(f"the extension {point.name} cannot be imported: {error}") from None
