"""Validated settings: the base of recipes, study specs and model configurations."""

import copy
import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from earwitness.errors import UsageError

LARGEST_TOML_BYTES = 10**6


class Settings(BaseModel):
    """Frozen, and strict about keys: an unknown one is an error that names the nearest."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unfit_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                (nearest,) = difflib.get_close_matches(str(key), cls.model_fields, 1, cutoff=0)
                raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest!r}")
            if isinstance(data[key], str) and "\0" in data[key]:  # no file's name can hold one
                raise ValueError(f"{key} holds a NUL character")
        return data

    @classmethod
    def parse(cls, data: Any, source: object) -> Self:
        """Validate `data`, or raise a `UsageError` that names `source` and each bad key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
                for fault in error.errors()
            )
            raise UsageError(f"{source}: {'; '.join(f.lstrip(': ') for f in faults)}") from None


Options = Annotated[
    tuple[tuple[str, bool | int | float | str], ...],
    BeforeValidator(lambda table: sorted(table.items()) if isinstance(table, dict) else table),
    PlainSerializer(dict),
]
"""A table of an extension's own keys. Settings are hashed, so it is held as pairs."""


def added(default: Any, **bounds: Any) -> Any:
    """A key that stored format 1 lacked. At its default it is left out of every dump, so the
    digests that name models, cached features and study cells stay what they were."""
    return Field(default, exclude_if=lambda value: value == default, **bounds)


def is_file(name: str | Path) -> bool:
    """Unlike `Path.is_file`, false for text that is too long to be a file's name."""
    return os.path.isfile(name)  # noqa: PTH113


def read_toml(name: str | Path, built_in: Path) -> dict[str, Any]:
    """Read a TOML file, or the one of that name in the folder `built_in`."""
    names = {file.stem: file for file in sorted(built_in.glob("*.toml"))}
    path = Path(name) if is_file(name) else names.get(str(name))
    if path is None:
        raise UsageError(f"{name}: not a file, nor one of {', '.join(names)}")
    if path.stat().st_size > LARGEST_TOML_BYTES:
        raise UsageError(
            f"{path}: too large for a recipe or spec; the limit is {LARGEST_TOML_BYTES // 10**6} MB"
        )
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` strings. A value is TOML, and needs no quotes if it is text."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE")
        try:
            values[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            values[key.strip()] = text.strip()
    return values


def overridden(data: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of nested `data` with each dotted key of `values` set."""
    result = copy.deepcopy(dict(data))
    for dotted, value in values.items():
        *parents, key = dotted.split(".")
        table = result
        for parent in parents:
            if table.get(parent) is None:
                table[parent] = {}
            table = table[parent]
            if not isinstance(table, dict):
                raise UsageError(f"{dotted}: {parent!r} is a value, and has no keys")
        table[key] = value
    return result
