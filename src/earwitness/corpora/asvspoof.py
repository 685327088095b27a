"""ASVspoof 2019 LA, 2021 LA and DF, and ASVspoof 5."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from earwitness.corpora.tree import Audio, Columns, Listing, Tree
from earwitness.tables.layouts import KEYS, with_names
from earwitness.tables.reading import read_table
from earwitness.tables.table import Table, encoded, respelt
from earwitness.tables.vocabulary import BONAFIDE, KNOWN_SEPARATOR

log = logging.getLogger("earwitness")


def asvspoof2019_la(tree: Tree) -> Iterator[Listing]:
    # The 2021 LA clips are named by the same pattern, and are other recordings.
    audio = tree.audio_by_stem(".flac", outside="ASVspoof2021")
    for path, match in tree.files(r"ASVspoof2019\.LA\.cm\.(train|dev|eval)\.tr[nl]\.txt"):
        yield _manifest(match[1], _protocol(path), audio)
    for path, match in tree.files(r"ASVspoof2019\.LA\.asv\.(dev|eval)\.gi\.trl\.txt"):
        enrolments = tree.files(rf"ASVspoof2019\.LA\.asv\.{match[1]}\.(fe)?male\.trn\.txt")
        yield _trials(match[1], _protocol(path), (path for path, _ in enrolments), audio)


def asvspoof2021(tree: Tree, track: str) -> Iterator[Listing]:
    """Every trial, as a submission needs; and with the keys at hand, each subset."""
    audio = tree.audio_by_stem(".flac", outside="ASVspoof2019")
    for path, _ in tree.files(r"trial_metadata\.txt"):
        with path.open("rb") as file:
            if path.parent.name == "ASV" or f"{track}_E_".encode() not in file.readline():
                continue
        key = _protocol(path)
        yield (whole := _manifest("all", key, audio))
        subsets, index = encoded(key.columns[key.require("subset")])
        for subset in sorted(subsets):
            rows = np.flatnonzero(index == subsets.index(subset))
            columns = {name: pc.take(cells, rows) for name, cells in whole.columns.items()}
            yield Listing(subset.removesuffix("_track"), columns["id"], columns)
        return
    for path, _ in tree.files(rf"ASVspoof2021\.{track}\.cm\.eval\.trl\.txt"):
        log.warning("%s: no CM/trial_metadata.txt, so the clips have no labels", tree.root)
        yield _manifest("all", with_names(read_table(path, ()), {".": "id"}, "an id"), audio)


def asvspoof5(tree: Tree) -> Iterator[Listing]:
    audio = tree.audio_by_stem(".flac", outside="ASVspoof20")
    for path, match in tree.files(r"ASVspoof5\.(train|dev|eval)(\.track_1)?\.tsv"):
        yield _manifest(match[1], _protocol(path), audio)
    for path, match in tree.files(r"ASVspoof5\.(dev|eval)\.track_2\.trial\.tsv"):
        enrolments = tree.files(rf"ASVspoof5\.{match[1]}\.track_2\.enroll\.tsv")
        yield _trials(match[1], _protocol(path), (path for path, _ in enrolments), audio)


def _protocol(path: Path) -> Table:
    return with_names(read_table(path, ()), KEYS, "a line of an ASVspoof protocol")


def _manifest(split: str, protocol: Table, audio: Audio) -> Listing:
    columns, ids = dict(protocol.columns), protocol.columns[protocol.require("id")]
    if "attack" in columns:
        columns["system"] = pc.if_else(
            pc.equal(columns["label"], BONAFIDE), "", columns.pop("attack")
        )
    if "language" in columns:  # the DF key's column describes the voice conversion task
        columns["task_language"] = columns.pop("language")
    return Listing(split, ids, {"path": audio.find(ids), **columns})


def _trials(split: str, protocol: Table, enrolments: Iterable[Path], audio: Audio) -> Listing:
    known: dict[str, str] = {}
    for path in enrolments:
        table = with_names(read_table(path, ()), {"..": "speaker ids"}, "'speaker id,id,...'")
        ids = pc.split_pattern(table.columns["ids"], ",")
        paths = pa.ListArray.from_arrays(ids.offsets, audio.find(ids.values))
        joined = pc.binary_join(paths, KNOWN_SEPARATOR).to_pylist()  # None if one is absent
        known |= {s: one for s, one in zip(table.text("speaker"), joined, strict=True) if one}
    kept = {n: protocol.columns[protocol.require(n)] for n in ("label", "speaker", "id", "attack")}
    columns: Columns = {
        "known": respelt(kept["speaker"], lambda speaker: known.get(speaker, "")),
        "questioned": audio.find(kept["id"]),
        **kept,
    }
    trials = pc.binary_join_element_wise(kept["speaker"], kept["id"], " ")
    return Listing(f"{split}-trials", trials, columns)
