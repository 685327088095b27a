"""A checkpoint's named files, from a folder or the Hugging Face hub."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub as client  # its parts load on first use
import yaml

from earwitness.errors import ModelError


def locate(name: str, revision: str | None, filename: str) -> Path | None:
    """Where a file is, downloaded if need be; `None` if the checkpoint has no such file."""
    if Path(name).is_absolute():
        return path if (path := Path(name, filename)).is_file() else None
    try:
        if is_commit(revision) and (
            cached := client.try_to_load_from_cache(name, filename, revision=revision)
        ):
            return Path(cached) if isinstance(cached, str) else None
        return Path(client.hf_hub_download(name, filename, revision=revision))
    except client.errors.RemoteEntryNotFoundError:
        return None
    except client.errors.RepositoryNotFoundError:
        cause = "not a folder, and not on the Hugging Face hub (or private or gated there)"
    except client.errors.RevisionNotFoundError:
        cause = f"the hub has no revision {revision}"
    except client.errors.LocalEntryNotFoundError:
        cause = f"{filename} is not cached, and the Hugging Face hub is unreachable or refuses it"
    except Exception as error:  # The client lets its transports' own error types through.
        cause = f"cannot download {filename}: {error}"
    raise ModelError(f"{name}: {cause}")


def at_hand(name: str, revision: str | None, filename: str) -> Path | None:
    """Where a file is, if that takes no network: in a folder, or in the hub client's cache."""
    if Path(name).is_absolute():
        return locate(name, revision, filename)
    cached = client.try_to_load_from_cache(name, filename, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def first_of(name: str, revision: str | None, filenames: Sequence[str]) -> Path | None:
    """One that is at hand comes first: offline, nobody can say that the others do not exist."""
    found = (find(name, revision, one) for find in (at_hand, locate) for one in filenames)
    return next(filter(None, found), None)


def is_commit(revision: str | None) -> bool:
    return revision is not None and len(revision) == 40 and set(revision) <= set("0123456789abcdef")


def require(name: str, revision: str | None, filename: str) -> Path:
    if path := locate(name, revision, filename):
        return path
    raise ModelError(f"{name}: has no {filename}")


def read_config(path: Path) -> dict[str, Any]:
    """A JSON or YAML table."""
    try:
        config = (yaml.safe_load if path.suffix == ".yaml" else json.loads)(path.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise ModelError(f"{path}: cannot be read: {error}") from None
    if not isinstance(config, dict):
        raise ModelError(f"{path}: not a table of settings")
    return config
