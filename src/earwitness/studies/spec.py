"""A spec: everything that decides a study but the data."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from earwitness.errors import UsageError
from earwitness.evaluation.bootstrap import FEWEST_REPLICATES, MOST_REPLICATES
from earwitness.settings import Settings, is_file, overridden, read_toml
from earwitness.training.recipe import Recipe, load_recipe

BUILT_IN = Path(__file__).with_name("specs")
FLAT_TABLES = ("set", "grid", "checkpoints")  # their keys may hold dots


class Spec(Settings):
    title: str
    recipe: str | None = None
    """A file or a built-in name. Without one, `set` is the whole recipe."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Recipe keys that hold in every cell."""
    seeds: tuple[NonNegativeInt, ...] = Field((42,), min_length=1)
    checkpoints: dict[str, str] = Field(default_factory=dict)
    """Folders to load in place of the named encoders."""
    train: tuple[Path, ...] = ()
    dev: Path | None = None
    test: tuple[Path, ...] = ()

    def recipe_for(self, values: Mapping[str, Any]) -> Recipe:
        """With one value of each axis."""
        keys = {**self.set, **values}
        if name := keys.pop("recipe", self.recipe):
            return load_recipe(str(name), keys)
        return Recipe.parse(overridden({}, keys), self.title)

    def pinned(self, recipe: Recipe) -> Recipe:
        """With the encoder's weights and depth spelt out."""
        name = self.checkpoints.get(recipe.encoder.name, recipe.encoder.name)
        encoder = recipe.encoder.model_copy(update={"name": name}).pinned()
        return recipe.model_copy(update={"encoder": encoder})


class Sample(Settings):
    """About how many clips of each list to use, half of each class. 0 means all."""

    dev: NonNegativeInt = 0
    test: NonNegativeInt = 0


class GridSpec(Spec):
    kind: Literal["grid"] = "grid"
    grid: dict[str, list[Any] | Literal["all"]] = Field(default_factory=dict)
    """Each axis: `recipe` or a recipe key, and its values. `all` is for `encoder.depth`."""
    holdout: int = Field(4, ge=2)
    """Without development data, one of this many folds of the training data stands in."""
    sample: Sample = Sample()
    root: Path | None = None
    """Where the paths of a trial list among the tests start, if not in its own folder."""
    published: dict[str, dict[str, float]] = Field(default_factory=dict)
    """A paper's EERs in percent, by system and then by test set, for the report to quote."""
    select: str | None = None
    """An axis whose best value is picked, on development data."""
    factor: Literal["languages", "objective"] | None = None
    """What the encoders are meant to differ in."""
    references: tuple[str, ...] = ()
    """Encoders that are shown beside the matched ones."""
    replicates: int = Field(1000, ge=FEWEST_REPLICATES, le=MOST_REPLICATES)

    @model_validator(mode="after")
    def _axes_fit(self) -> Self:
        for key, values in self.grid.items():
            if values == "all":
                if key != "encoder.depth":
                    raise ValueError(f'grid.{key}: only encoder.depth may be "all"')
            elif not values or len({*map(repr, values)}) < len(values):
                raise ValueError(f"grid.{key}: needs at least one value, and none twice")
        if self.select and self.select not in self.grid:
            raise ValueError(f"select: {self.select!r} is not an axis of the grid")
        return self


class Design(Settings):
    speakers: int = Field(20, ge=2)
    """In each training set of one language."""
    clips: PositiveInt = 50
    """Of each training speaker."""
    curve: tuple[int, ...] = ()
    """More numbers of speakers for the learning curves, beside `speakers` and twice that."""
    test_speakers: int = Field(100, ge=2)
    test_clips: int = Field(20, ge=2)
    """Of each test speaker; for a bilingual, the most in each language."""
    bilingual_clips: PositiveInt = 2
    """The fewest in a language for a bilingual to be tested in it."""
    target_pairs: PositiveInt = 200
    """The most for each speaker."""
    seed: NonNegativeInt = 42


class EmbeddingSteps(Settings):
    trim_db: PositiveFloat | None = None
    """Cut edges that are this far below the loudest frame."""
    speeds: tuple[float, ...] = Field((1.0,), min_length=1)
    """Average the embeddings of the clip resampled by each factor."""


class TransferSpec(Spec):
    kind: Literal["transfer"]
    languages: tuple[str, ...] = Field(min_length=2)
    families: dict[str, str] = Field(default_factory=dict)
    draws: PositiveInt = 20
    design: Design = Design()
    embedding: EmbeddingSteps = EmbeddingSteps()

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if len({*self.languages}) < len(self.languages):
            raise ValueError("languages: one is listed twice")
        if min(self.design.curve, default=2) < 2:
            raise ValueError("design.curve: training needs two speakers or more")
        if not all(0.5 <= speed <= 2 for speed in self.embedding.speeds):
            raise ValueError("embedding.speeds: each must be from 0.5 to 2")
        return self


def load_spec(
    name: str | Path, overrides: Mapping[str, Any] | None = None
) -> GridSpec | TransferSpec:
    """A TOML file or a built-in name. `overrides` may hold keys of the spec and of its recipe."""
    data: dict[str, Any] = {"title": Path(name).stem} | read_toml(name, BUILT_IN)
    for table in FLAT_TABLES:
        if not isinstance(data.get(table, {}), dict):
            raise UsageError(f"{name}: {table} must be a table")
        if table in data:
            data[table] = flattened(data[table])
    if is_file(name):
        _anchor(data, Path(name).parent)
    kind = TransferSpec if data.get("kind") == "transfer" else GridSpec
    for table in "set", "grid":
        if "seed" in data.get(table, {}):
            data["seeds"] = _listed(data[table].pop("seed"))
    for key, value in (overrides or {}).items():
        data = _with(data, key, value, kind)
    if isinstance(seeds := data.get("seeds"), list) and len({*map(repr, seeds)}) < len(seeds):
        raise UsageError(f"{name}: seeds: one is listed twice")
    return kind.parse(data, name)


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _anchor(data: dict[str, Any], folder: Path) -> None:
    """Manifests and recipe files are named from the spec's own folder."""

    def recipe(name: Any) -> Any:
        return str(folder / name) if isinstance(name, str) and is_file(folder / name) else name

    for key in {"train", "test"} & data.keys():
        data[key] = [folder / str(path) for path in _listed(data[key])]
    for key in {"dev", "root"} & data.keys():
        data[key] = folder / str(data[key])
    data["recipe"] = recipe(data.get("recipe"))
    if "recipe" in data.get("grid", {}):
        data["grid"]["recipe"] = list(map(recipe, _listed(data["grid"]["recipe"])))


def _with(data: dict[str, Any], key: str, value: Any, kind: type[Spec]) -> dict[str, Any]:
    """A value for an axis collapses it, and a list of values replaces it."""
    first, _, rest = key.partition(".")
    if key in ("seed", "seeds", "grid.seed", "set.seed"):
        return data | {"seeds": _listed(value)}
    if (axis := data.get("grid", {}).get(key)) is not None:
        of_lists = isinstance(axis, list) and any(isinstance(one, list) for one in axis)
        several = isinstance(value, list) and all(isinstance(v, list) == of_lists for v in value)
        first, rest, value = "grid", key, value if several or value == "all" else [value]
    elif first in Recipe.model_fields:
        first, rest = "set", key
    elif first not in kind.model_fields:
        valid = [*Recipe.model_fields, *kind.model_fields]
        (nearest,) = difflib.get_close_matches(first, valid, 1, cutoff=0)
        raise UsageError(
            f"--set {key}: unknown key {first!r}; the nearest valid one is {nearest!r}"
        )
    if first not in FLAT_TABLES:
        return overridden(data, {key: _listed(value) if key in ("train", "test") else value})
    if not rest and not isinstance(value, dict):
        raise UsageError(f"--set {key}: expected {key}.KEY=VALUE")
    return data | {first: data.get(first, {}) | flattened({rest: value} if rest else value)}
