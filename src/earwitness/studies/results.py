"""The JSON file that marks a cell as finished, and says what format its results have."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from earwitness.errors import DAMAGE, DataError
from earwitness.files import write_text

FORMAT = 1


def write_result(path: Path, result: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **result}))


def read_result(path: Path, *keys: str) -> dict[str, Any]:
    """The values of `keys`. A result that states no format has format 1."""
    with reading(path):
        result = dict(json.loads(path.read_bytes()))
        if result.get("format", 1) > FORMAT:
            raise DataError(f"{path}: this result needs a newer earwitness")
        return {key: result[key] for key in keys}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever keeps a cell's file from being read is an error that says how to go on."""
    try:
        yield
    except DAMAGE as error:
        cure = f"delete {path.parent} to run that cell again"
        raise DataError(f"{path}: cannot be read ({error!r}); {cure}") from None
