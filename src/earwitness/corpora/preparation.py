"""`prepare`: from a corpus as it was downloaded to manifests and trial lists."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from earwitness.corpora import asvspoof
from earwitness.corpora.ara_df import ara_df
from earwitness.corpora.common_voice import common_voice
from earwitness.corpora.folders import folders
from earwitness.corpora.in_the_wild import in_the_wild
from earwitness.corpora.manifest import TEXT_COLUMNS, paths_from
from earwitness.corpora.staging import Staging
from earwitness.corpora.tree import Listing, Tree, as_texts
from earwitness.corpora.voxceleb import voxceleb
from earwitness.errors import DataError, UsageError
from earwitness.tables.table import Texts, examples, keyword, with_folders
from earwitness.tables.vocabulary import KNOWN_SEPARATOR
from earwitness.tables.writing import csv_blocks

log = logging.getLogger("earwitness")

AUDIO_COLUMNS = ("path", "known", "questioned")

# Each corpus's reader, and what it looks for.
CORPORA: dict[str, tuple[Callable[[Tree], Iterator[Listing]], str]] = {
    "asvspoof2019-la": (asvspoof.asvspoof2019_la, "ASVspoof2019.LA.cm.*.txt and FLAC files"),
    "asvspoof2021-la": (
        partial(asvspoof.asvspoof2021, track="LA"),
        "CM/trial_metadata.txt or ASVspoof2021.LA.cm.eval.trl.txt, and FLAC files",
    ),
    "asvspoof2021-df": (
        partial(asvspoof.asvspoof2021, track="DF"),
        "CM/trial_metadata.txt or ASVspoof2021.DF.cm.eval.trl.txt, and FLAC files",
    ),
    "asvspoof5": (asvspoof.asvspoof5, "ASVspoof5.*.tsv and FLAC files"),
    "in-the-wild": (in_the_wild, "meta.csv with WAV files beside it"),
    "ara-df": (ara_df, "metadata/<split>.parquet and data/<split>/<split>-000000.tar"),
    "common-voice": (common_voice, "<locale>/validated.tsv and <locale>/clips"),
    "voxceleb": (voxceleb, "<speaker>/<video>/<number>.wav"),
    "folders": (folders, "audio in folders named like real and fake"),
}


@dataclass(frozen=True)
class Prepared:
    path: Path
    rows: int
    missing: Sequence[str]  # what the corpus lists, but whose audio is absent


def prepare(
    corpus: str, folder: str | Path, output: str | Path, *, overwrite: bool = False
) -> list[Prepared]:
    """Write a list for each split. Rows without audio go to `<list>.missing.txt` instead.

    Unless `overwrite`, nothing is written if that would replace a file that `prepare` did not
    write, or that was edited since.
    """
    name = next((name for name in CORPORA if _plain(name) == _plain(corpus)), None)
    if name is None:
        raise UsageError(f"{corpus}: not one of {', '.join(CORPORA)}")
    reader, expected = CORPORA[name]
    tree = Tree(Path(folder))
    prefix = tree.root.resolve().name if name == "folders" else name
    prepared: dict[Path, Prepared] = {}
    with Staging(Path(output), overwrite) as staging:
        for listing in reader(tree):
            target = Path(output) / f"{prefix}-{listing.name.replace('/', '-')}.csv"
            if target in prepared:
                raise DataError(f"{folder}: holds {listing.name} twice; prepare one copy's folder")
            if result := _write(listing, target, prefix, staging):
                prepared[target] = result
        if not prepared:
            raise DataError(f"{folder}: found no {name} audio to list; expected {expected}")
        staging.finish()
    return list(prepared.values())


def _plain(name: str) -> str:
    return keyword(name).replace("_", "").removesuffix("s")


def _write(listing: Listing, target: Path, corpus: str, staging: Staging) -> Prepared | None:
    audio = [name for name in AUDIO_COLUMNS if name in listing.columns]
    order = dict.fromkeys([*audio, "id", *TEXT_COLUMNS, *listing.columns])
    columns = {name: as_texts(listing.columns[name]) for name in order if name in listing.columns}
    present = reduce(pc.and_, (pc.not_equal(columns[name], "") for name in audio))
    if not (rows := present.true_count):
        log.warning("%s: not written, as all %d rows lack their audio", target, len(present))
        return None
    if rows < len(present):
        columns = {name: cells.filter(present) for name, cells in columns.items()}
    columns |= {name: _relative(columns[name], target.parent, name == "known") for name in audio}
    columns["corpus"] = pa.repeat(as_texts([corpus])[0], rows)
    staging.write(target, csv_blocks(columns))

    missing = as_texts(listing.names).filter(pc.invert(present)).to_pylist()
    report = target.with_suffix(".missing.txt")
    if missing:
        staging.write(report, (f"{name}\n".encode() for name in missing))
        log.warning(
            "%s: %d of %d rows are left out, as their audio is missing: %s; all are in %s",
            *(target, len(missing), len(present), examples(missing, len(missing)), report),
        )
    else:
        staging.remove(report)
    return Prepared(target, rows, missing)


def _relative(paths: Texts, home: Path, joined: bool) -> Texts:
    """Full paths as a list in `home` spells them. A cell may hold several, if they are `joined`."""
    if not joined:
        return with_folders(paths, paths_from(home))
    parts = pc.split_pattern(paths, KNOWN_SEPARATOR)
    spelt = pa.ListArray.from_arrays(parts.offsets, with_folders(parts.values, paths_from(home)))
    return pc.binary_join(spelt, KNOWN_SEPARATOR)
