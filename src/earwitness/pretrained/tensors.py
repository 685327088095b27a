"""Single tensors of a safetensors checkpoint, from disk or by range requests on the hub."""

import json
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as client
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from earwitness.errors import DAMAGE, ModelError
from earwitness.files import cache_folder, checksum, replacing, write_bytes, write_text
from earwitness.pretrained.hub import at_hand, read_config
from earwitness.progress import progress

log = logging.getLogger("earwitness")
HEADER_LENGTH_BYTES = 8
LONGEST_HEADER_BYTES = 100_000_000  # the format's own limit
REQUESTS = 4
REQUEST_BYTES = 1 << 23  # neighbouring tensors share a request, up to this size
TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8"}
PUBLISHED_CHECKSUMS = Path(__file__).with_name("checksums")
Header = dict[str, dict[str, Any]]
Arrays = dict[str, NDArray[Any]]


def read_settings(name: str, revision: str | None, filename: str) -> dict[str, Any]:
    """A JSON file of the folder `name` or, given a commit `revision`, of that hub repository."""
    if revision and (kept := _home(name, revision) / filename).exists():
        with suppress(ModelError):  # a damaged copy is fetched again
            return read_config(kept)
    if path := at_hand(name, revision, filename):
        return read_config(path)
    if not revision:
        raise ModelError(f"{name}: has no {filename}")
    write_bytes(kept, _fetch(name, revision, filename))
    return read_config(kept)


def read_tensors(
    name: str, revision: str | None, filename: str, wanted: Callable[[str], bool]
) -> Arrays:
    """The wanted tensors, mapped from disk.

    Of a checkpoint that is not at hand, each is downloaded once, into a file of its own. One that
    no longer has its checksum is downloaded again.
    """
    path, published = at_hand(name, revision, filename), {}
    if revision and (listed := PUBLISHED_CHECKSUMS / f"{revision}.json").exists():
        published = read_config(listed)
    if path:
        found = _mapped(path, wanted)[0]
        if all(published[key] == checksum(found[key]) for key in found.keys() & published):
            return found
        log.warning("%s is damaged, and is not used", path)
    if not revision:
        raise ModelError(f"{name}: has no {filename}")
    folder = _home(name, revision) / f"{filename}.tensors"
    header = {k: v for k, v in _header(name, revision, filename, folder).items() if wanted(k)}

    def sound() -> Arrays:
        found = {}
        for key in header:
            with suppress(ModelError, KeyError):
                arrays, notes = _mapped(folder / key, wanted)
                if checksum(arrays[key]) == (published.get(key) or notes["checksum"]):
                    found[key] = arrays[key]
        return found

    if len(found := sound()) < len(header):
        with FileLock(folder / ".lock"):
            missing = header.keys() - sound().keys()
            if damaged := sum((folder / key).exists() for key in missing):
                log.warning("%s: %d files fail their check, and are replaced", folder, damaged)
            _download(name, revision, filename, {key: header[key] for key in missing}, folder)
        if wrong := header.keys() - (found := sound()).keys():
            (folder / ".header.json").unlink(missing_ok=True)
            raise ModelError(f"{name}: {min(wrong)} was downloaded, but is not what was published")
    return found


def _home(name: str, revision: str) -> Path:
    return cache_folder() / "encoders" / name.replace("/", "--") / revision


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ModelError(f"{path}: cannot be read as safetensors ({error})") from None


def _parsed(read: Callable[[int, int], bytes]) -> tuple[Header, dict[str, str]]:
    """Each tensor's type, shape and byte range, counted from the file's start; and the metadata."""
    start = HEADER_LENGTH_BYTES + int.from_bytes(read(0, HEADER_LENGTH_BYTES), "little")
    if start > LONGEST_HEADER_BYTES:
        raise ValueError("its header is too long")
    entries = json.loads(read(HEADER_LENGTH_BYTES, start))
    notes = entries.pop("__metadata__", None) or {}
    for entry in entries.values():
        entry["data_offsets"] = [start + offset for offset in entry["data_offsets"]]
    return entries, notes


def _mapped(path: Path, wanted: Callable[[str], bool]) -> tuple[Arrays, dict[str, str]]:
    """safetensors' own reader would copy each array, and has no bfloat16 for NumPy."""
    with _reading(path):
        data = np.asarray(np.memmap(path, mode="c"))
        header, notes = _parsed(lambda start, end: data[start:end].tobytes())
        arrays = {}
        for key in filter(wanted, header):
            kind, span = header[key]["dtype"], slice(*header[key]["data_offsets"])
            array = data[span].view(TYPES[kind]).reshape(header[key]["shape"])
            arrays[key] = (array.astype("<u4") << 16).view("<f4") if kind == "BF16" else array
        return arrays, notes


def _header(name: str, revision: str, filename: str, folder: Path) -> Header:
    with suppress(ModelError, FileNotFoundError):
        return read_config(folder / ".header.json")
    with _reading(f"{name}: {filename}"):
        header, _ = _parsed(lambda *span: _fetch(name, revision, filename, span))
    if unsafe := [key for key in header if Path(key).name != key]:
        raise ModelError(f"{name}: {filename} has a tensor with the unsafe name {unsafe[0]!r}")
    write_text(folder / ".header.json", json.dumps(header))
    return header


def _download(name: str, revision: str, filename: str, header: Header, folder: Path) -> None:
    spans = {key: entry["data_offsets"] for key, entry in header.items()}
    runs: list[list[str]] = []
    for key in sorted(spans, key=spans.__getitem__):
        start, end = spans[key]
        if runs and spans[runs[-1][-1]][1] == start and end - spans[runs[-1][0]][0] < REQUEST_BYTES:
            runs[-1].append(key)
        else:
            runs.append([key])
    megabytes = round(sum(end - start for start, end in spans.values()) / 1e6)
    if runs:
        log.info("Downloading %d MB of %s, once, to %s", megabytes, name, cache_folder())

    def download_run(keys: list[str]) -> None:
        first = spans[keys[0]][0]
        data = memoryview(_fetch(name, revision, filename, (first, spans[keys[-1]][1])))
        for key in keys:
            _store(folder / key, header[key], data[spans[key][0] - first : spans[key][1] - first])
        advance(len(data) / 1e6)

    with progress("Downloading", megabytes, "MB") as advance, ThreadPoolExecutor(REQUESTS) as pool:
        list(pool.map(download_run, runs))


def _store(path: Path, entry: dict[str, Any], data: memoryview) -> None:
    stored: Any = data
    if entry["dtype"] == "BF16":  # the checksum is of the array that is read back
        stored = np.frombuffer(data, "<u2").astype("<u4") << 16
    entry = entry | {"data_offsets": [0, len(data)]}
    header = json.dumps({"__metadata__": {"checksum": checksum(stored)}, path.name: entry}).encode()
    header += b" " * (-(HEADER_LENGTH_BYTES + len(header)) % 64)  # aligns the mapped tensor
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines([len(header).to_bytes(HEADER_LENGTH_BYTES, "little"), header, data])


def _fetch(name: str, revision: str, filename: str, span: tuple[int, ...] | None = None) -> bytes:
    """With the hub client's retries, waits and timeout."""
    tools: Any = client.utils
    headers = tools.build_hf_headers()
    if span:
        headers |= {"Range": f"bytes={span[0]}-{span[1] - 1}", "Accept-Encoding": "identity"}
    url = client.hf_hub_url(name, filename, revision=revision)
    timeout = client.constants.HF_HUB_DOWNLOAD_TIMEOUT
    try:
        answer = tools.http_backoff(
            "GET", url, headers=headers, timeout=timeout, follow_redirects=True
        )
        if answer.status_code != (206 if span else 200):
            raise OSError(f"HTTP status {answer.status_code}")
        if span and len(answer.content) != span[1] - span[0]:
            raise OSError("the answer was cut short")
    except Exception as error:  # the HTTP library, and so its errors, vary with the hub's version
        cause = str(error).partition("\n")[0]
        raise ModelError(
            f"{name}: {filename} is not whole in {cache_folder()} and cannot be downloaded "
            f"({cause}). Run this again with a network (finished parts are kept), or copy that "
            "folder from a machine where `earwitness download` has run; EARWITNESS_CACHE sets "
            "its place."
        ) from None
    return bytes(answer.content)
