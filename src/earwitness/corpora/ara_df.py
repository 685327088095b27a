"""ArA-DF 2026. Its audio stays in the tar shards: a manifest gives each clip's place in one."""

import logging
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from earwitness.corpora.tree import Listing, Tree
from earwitness.tables import vocabulary
from earwitness.tables.reading import read_table

log = logging.getLogger("earwitness")

SPLIT = r"train|dev|track-[12]_(?:development_)?test"
LABELS = (vocabulary.BONAFIDE, vocabulary.SPOOF, None)
LABEL_CODES = vocabulary.DETECTION_CODES | {"": 2, "_1": 2}  # hidden labels: empty, or -1

Place = tuple[str | None, int | None, int | None]  # shard, byte offset, size


def ara_df(tree: Tree) -> Iterator[Listing]:
    places: dict[str, dict[str, Place]] = {}
    for shard, match in tree.files(rf"({SPLIT})-\d+\.tar"):
        places.setdefault(match[1], {}).update(_members(shard))
    tables: dict[str, list[Path]] = {split: [] for split in places}
    for path, match in tree.files(rf"({SPLIT})([._-]labels)?\.(parquet|csv\.gz|csv)"):
        tables.setdefault(match[1], []).append(path)
    for split, paths in tables.items():
        found = places.get(split, {})
        # A label file that was released later wins over metadata without labels.
        described = max(map(_described, paths), key=_count_labels, default={"id": list(found)})
        ids = list(map(str, described["id"]))
        spans = [found.get(name, (None, None, None)) for name in ids]
        columns = {
            column: [span[part] for span in spans]
            for part, column in enumerate(("path", "tar_offset", "tar_size"))
        }
        yield Listing(split, ids, {"language": ["ar"] * len(ids), **described, **columns})


def _described(path: Path) -> dict[str, list[str | None]]:
    table = read_table(path, ("id", "label"))
    table.require("id")
    kept = (name for name in table.columns if name not in vocabulary.PATH_COLUMNS)
    columns: dict[str, list[str | None]] = {name: [*table.text(name)] for name in kept}
    if "label" in columns:
        codes = table.coded("label", LABEL_CODES, "1 (bona fide) or 0 (spoof)")
        columns["label"] = [LABELS[code] for code in codes]
    return columns


def _count_labels(columns: dict[str, list[str | None]]) -> int:
    return sum(map(bool, columns.get("label", ())))


def _members(shard: Path) -> Iterator[tuple[str, Place]]:
    """The whole clips in a shard; one that a cut-off download ends in is not among them."""
    size = shard.stat().st_size
    try:
        with tarfile.open(shard, "r:") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                is_whole = member.offset_data + member.size <= size
                if member.isfile() and name.suffix == ".flac" and name.name[0] != "." and is_whole:
                    yield name.stem, (str(shard), member.offset_data, member.size)
    except tarfile.TarError as error:
        log.warning("%s: not a whole tar file (%s); download it again", shard, error)
