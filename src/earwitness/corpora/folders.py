"""Plain folders, labelled by their names: `[split/]real/...` and `[split/]fake/[system/]...`."""

import logging
import re
from collections.abc import Iterator

from earwitness.corpora.tree import Listing, Tree
from earwitness.errors import DataError
from earwitness.tables import vocabulary
from earwitness.tables.table import examples, keyword
from earwitness.tables.vocabulary import AUDIO_SUFFIX, BONAFIDE, SPOOF

log = logging.getLogger("earwitness")

LABELS = dict.fromkeys(vocabulary.BONAFIDE_WORDS, BONAFIDE) | dict.fromkeys(
    vocabulary.SPOOF_WORDS, SPOOF
)
SPLITS = ("train", "training", "dev", "val", "valid", "validation", "test", "testing", "eval")
COLUMNS = ("path", "label", "system", "folder")


def folders(tree: Tree) -> Iterator[Listing]:
    splits: dict[str, list[tuple[str, ...]]] = {}
    for folder, files in tree.folders.items():
        if not (audio := [name for name in files if re.search(AUDIO_SUFFIX, name)]):
            continue
        parts = folder.relative_to(tree.root).parts
        labels = [LABELS.get(keyword(part), "") for part in parts]
        if {BONAFIDE, SPOOF} <= set(labels):
            raise DataError(f"{folder}: its path names both classes")
        label = max(labels, default="")
        below = parts[labels.index(SPOOF) + 1 :] if label == SPOOF else ()
        system = next((part for part in below if keyword(part) not in SPLITS), "")
        split = next((word for word in map(keyword, parts) if word in SPLITS), "all")
        rows = splits.setdefault(split, [])
        rows += ((f"{folder}/{name}", label, system, "/".join(parts)) for name in audio)
    if unlabelled := [row[0] for rows in splits.values() for row in rows if not row[1]]:
        log.warning(
            "%d clips have no label, being in no folder named like real or fake: %s",
            *(len(unlabelled), examples(unlabelled, len(unlabelled))),
        )
    for split, rows in splits.items():
        columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
        yield Listing(split, columns["path"], columns)
