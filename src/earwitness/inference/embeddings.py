"""The record that `embed` gives, and the file that keeps many."""

import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from earwitness.errors import DAMAGE, DataError, ModelError
from earwitness.files import replacing

FORMAT = 1
NOTES = "earwitness"
ZIP_MAGIC = b"PK\x03\x04"


@dataclass(frozen=True, kw_only=True, eq=False)
class Embedding:
    path: str
    id: str
    vector: NDArray[np.float32] | None = field(default=None, repr=False)
    """Of unit length; `None` if there was no speech, or an error."""
    speech_seconds: float = 0
    head: str
    """Names the speaker head. Vectors of different heads cannot be compared."""
    error: str | None = None
    unclear: str | None = None
    """Why there is no vector though there is speech: no one voice is clearly the one meant."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """From its JSON."""
        vector = fields["vector"] and np.array(fields["vector"], np.float32)
        return cls(**{**fields, "vector": vector})


def write_embeddings(path: str | Path, embeddings: Iterable[Embedding]) -> int:
    """Write those that have a vector, as `.npz` or else safetensors, and return their number."""
    path, kept = Path(path), [one for one in embeddings if one.vector is not None]
    if len(heads := {one.head for one in kept}) != 1:
        raise DataError(
            f"{path}: not written, as {'heads differ' if kept else 'nothing had speech'}"
        )
    arrays: dict[str, Any] = {
        "embeddings": np.array([one.vector for one in kept], np.float32),
        "speech_seconds": np.array([one.speech_seconds for one in kept], np.float64),
    }
    notes: dict[str, Any] = {
        "format": FORMAT,
        "head": heads.pop(),
        "ids": [one.id for one in kept],
        "paths": [one.path for one in kept],
    }
    with replacing(path) as partial, partial.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, allow_pickle=False, **arrays, **notes)
        else:
            file.write(save(arrays, {NOTES: json.dumps(notes)}))
    return len(kept)


def holds_embeddings(source: object) -> bool:
    """Told from a file's first bytes: a ZIP, or a header's length and then JSON."""
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return False
    with Path(source).open("rb") as file:
        start = file.read(10)
    return start.startswith(ZIP_MAGIC) or start[4:] == b'\0\0\0\0{"'


def are_embeddings(path: Path) -> bool:
    """Whether `write_embeddings` wrote it, and not some other program in the same format."""
    if zipfile.is_zipfile(path):
        with np.load(path) as archive:
            return set(archive) == {
                "embeddings",
                "speech_seconds",
                "format",
                "head",
                "ids",
                "paths",
            }
    return bool(read_embeddings(path))


def read_embeddings(path: str | os.PathLike[str]) -> list[Embedding]:
    try:
        if zipfile.is_zipfile(path):
            with np.load(path) as archive:
                stored = dict(archive)
        else:
            with safe_open(path, "np") as file:
                stored = json.loads((file.metadata() or {})[NOTES])
                stored |= {key: file.get_tensor(key) for key in ("embeddings", "speech_seconds")}
        if stored["format"] != FORMAT:
            raise ValueError("they need a newer earwitness")
        vectors, seconds = stored["embeddings"], stored["speech_seconds"]
        if not _are_sound(vectors, seconds):
            raise ValueError("their values are damaged")
        rows = zip(stored["paths"], stored["ids"], vectors, seconds.tolist(), strict=True)
        return [
            Embedding(path=str(p), id=str(i), vector=v, speech_seconds=s, head=str(stored["head"]))
            for p, i, v, s in rows
        ]
    except (*DAMAGE, SafetensorError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"{path}: cannot be read as embeddings: {cause}") from None


def _are_sound(vectors: NDArray[Any], seconds: NDArray[Any]) -> bool:
    if (vectors.dtype.kind, vectors.ndim, seconds.ndim) != ("f", 2, 1) or not vectors.size:
        return False
    with np.errstate(all="ignore"):
        sizes = np.r_[np.linalg.norm(vectors, axis=1), seconds]
    return bool((np.isfinite(sizes) & (sizes > 0)).all())
