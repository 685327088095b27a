"""Finding each trial of one table in another, by name and never by position or by guess."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from earwitness.errors import TableError
from earwitness.evaluation.keys import ID_COLUMNS
from earwitness.evaluation.ranking import Ints
from earwitness.tables.table import (
    Table,
    Texts,
    as_numpy,
    composed,
    examples,
    matches,
    with_folders,
)
from earwitness.tables.vocabulary import AUDIO_SUFFIX, PATH_COLUMNS

log = logging.getLogger("earwitness")

ABSENT, AMBIGUOUS = -1, -2


def join(key: Table, scores: Table, needed: NDArray[np.bool_], paired: bool) -> Ints:
    """For each `needed` row of `key`, its row in `scores`."""
    # One recording can be in many speaker trials, and its countermeasure score serves them all.
    shared = paired and not is_paired(scores)
    attempts = _pair_attempts(key, scores) if paired and not shared else None
    best = None
    for names, rows in attempts or _single_attempts(key, scores, repeats=shared):
        if best is None or _merit(rows[needed]) > _merit(best[1][needed]):
            best = names, rows
        if (rows[needed] >= 0).all():
            break
    if best is None:
        raise TableError(f"{key.path}, {scores.path}: both need a column 'id' or 'path'")
    names, rows = best
    _refuse_gaps(key, scores, names, np.where(needed, rows, 0))
    unused = np.ones(len(scores), bool)
    unused[rows[rows >= 0]] = False
    if count := int(unused.sum()):
        shown = _shown(trial_names(scores), unused)
        log.warning("%s: %d scores are not in %s: %s", scores.path, count, key.path, shown)
    return rows[needed]


def naming_columns(table: Table) -> list[str]:
    """The columns that say which trial a row is."""
    return list(_pair_columns(table) or _single_columns(table))


def is_paired(table: Table) -> bool:
    return _pair_columns(table) is not None


def trial_names(table: Table) -> Texts:
    columns = _pair_columns(table) or _single_columns(table)[:1]
    return pc.binary_join_element_wise(*(table.columns[name] for name in columns), " ")


def refuse_repeats(table: Table, names: Texts) -> None:
    if pc.count_distinct(names).as_py() < len(names):
        repeated = _index(names, names) != np.arange(len(names))
        shown = _shown(names, repeated)
        line = table.lines[repeated.argmax()]
        raise TableError(f"{table.path}: duplicate trials, the first on line {line}: {shown}")


def _single_columns(table: Table) -> list[str]:
    found = (table.find(*ID_COLUMNS), table.find(*PATH_COLUMNS), table.find("questioned"))
    names = [name for name in found if name]
    return [name for name in names if not table.is_empty(name).any()] or names


def _pair_columns(table: Table) -> tuple[str, str] | None:
    """The columns of a speaker trial. In a table of detections, `speaker` is no part of a name."""
    if "known" in table.columns and "questioned" in table.columns:
        return "known", "questioned"
    return _claim_columns(table) if "spk" in table.columns or not table.has_header else None


def _claim_columns(table: Table) -> tuple[str, str] | None:
    speaker, recording = table.find("spk", "speaker"), table.find(*ID_COLUMNS, *PATH_COLUMNS)
    return (speaker, recording) if speaker and recording else None


def _single_attempts(key: Table, scores: Table, repeats: bool) -> Iterator[tuple[Texts, Ints]]:
    """The key's names and the rows that they find, from the surest reading to the loosest."""
    ours = {name: composed(key.columns[name]) for name in _single_columns(key)}
    theirs = {name: composed(scores.columns[name]) for name in _single_columns(scores)}
    if not (ours and theirs):
        return
    names, listed = next(iter(ours.values())), next(iter(theirs.values()))
    rows = _index(names, listed)
    if not _is_one_to_one(rows, listed):
        refuse_repeats(scores, listed)
        if not repeats:
            refuse_repeats(key, names)
    yield names, rows
    our_path, their_path = key.find(*PATH_COLUMNS), scores.find(*PATH_COLUMNS)
    if our_path in ours and their_path in theirs:
        located = _absolute(key.path.parent, ours[our_path])
        for folder in dict.fromkeys([Path(), scores.path.parent]):
            yield names, _index_once(located, _absolute(folder, theirs[their_path]))
    # The paths say more than an id does; ids of two manifests can agree by chance.
    both_paths = our_path in ours and their_path in theirs
    for our_name, wanted in ours.items():
        for their_name, offered in theirs.items():
            if not both_paths or (our_name, their_name) == (our_path, their_path):
                yield names, _index_loosely(wanted, offered)


def _pair_attempts(key: Table, scores: Table) -> Iterator[tuple[Texts, Ints]]:
    def sides(table: Table) -> list[list[Texts]]:
        forms = dict.fromkeys(filter(None, (_pair_columns(table), _claim_columns(table))))
        return [[composed(table.columns[name]) for name in form] for form in forms]

    for ours in sides(key):
        for theirs in sides(scores):
            names, listed = (pc.binary_join_element_wise(*side, " ") for side in (ours, theirs))
            if names.equals(listed):  # then a trial that the list repeats may be repeated here too
                yield names, np.arange(len(names))
            refuse_repeats(scores, listed)
            yield names, _index(names, listed)
            respelt = []
            for wanted, offered in zip(ours, theirs, strict=True):
                distinct = offered.unique()
                rows = _index_loosely(wanted, distinct)
                respelt.append(distinct.take(pa.array(rows, mask=rows < 0)))
            yield names, _index(pc.binary_join_element_wise(*respelt, " "), listed)


def _index(wanted: Texts, offered: Texts) -> Ints:
    """Where each wanted name first stands among those offered."""
    return as_numpy(pc.index_in(wanted, offered, skip_nulls=True).fill_null(ABSENT)).astype(int)


def _is_one_to_one(rows: Ints, offered: Texts) -> bool:
    """If so, neither side repeats a name, and the costly search for repeats can be spared."""
    return len(rows) == len(offered) and rows.min() >= 0 and np.bincount(rows).max() == 1


def _index_once(wanted: Texts, offered: Texts) -> Ints:
    rows = _index(wanted, offered)
    if _is_one_to_one(rows, offered):
        return rows
    first = _index(offered, offered)
    copies = np.bincount(first[first >= 0], minlength=len(offered))
    return np.where((rows >= 0) & (copies[rows] > 1), AMBIGUOUS, rows)


def _index_loosely(wanted: Texts, offered: Texts) -> Ints:
    """Match two names if one is the end of the other's path. A bare id needs no audio suffix."""
    coded = pc.dictionary_encode(wanted)
    sides = [_tidy(coded.dictionary), _tidy(offered)]
    if not all(matches(side, AUDIO_SUFFIX).any() for side in sides):
        sides = [pc.replace_substring_regex(side, AUDIO_SUFFIX, "") for side in sides]
    ours, theirs = sides
    rows = _longest_ending(ours, theirs)
    owners = _longest_ending(theirs, ours)
    claims = np.bincount(owners[owners >= 0], minlength=len(ours))
    claimed = np.full(len(ours), ABSENT)
    claimed[owners[owners >= 0]] = np.flatnonzero(owners >= 0)
    rows = np.where(claims == 0, rows, np.where(claims == 1, claimed, AMBIGUOUS))
    takers = np.bincount(rows[rows >= 0], minlength=len(theirs))
    rows[(rows >= 0) & (takers[np.maximum(rows, 0)] > 1)] = AMBIGUOUS
    if (owners == AMBIGUOUS).any():
        rows[(rows == ABSENT) & (_index_once(ours, ours) == AMBIGUOUS)] = AMBIGUOUS
    return np.asarray(rows[as_numpy(coded.indices)])


def _longest_ending(paths: Texts, endings: Texts) -> Ints:
    """For each path, the row of the longest of `endings` that it ends with, part for part."""
    parts = pc.split_pattern(paths, "/")
    flat, offsets = parts.flatten(), as_numpy(parts.offsets)
    rows = np.full(len(paths), ABSENT)
    for depth in np.unique(as_numpy(pc.count_substring(endings, "/"))) + 1:
        if (too_short := np.diff(offsets) < depth).all():
            break
        last = (pa.array(offsets[1:] - back, mask=too_short) for back in range(depth, 0, -1))
        found = _index_once(pc.binary_join_element_wise(*map(flat.take, last), "/"), endings)
        rows = np.where(found == ABSENT, rows, found)
    return rows


def _tidy(paths: Texts) -> Texts:
    return pc.replace_substring_regex(pc.replace_substring(paths, "\\", "/"), r"^(\.{0,2}/)+", "")


def _absolute(folder: Path, paths: Texts) -> Texts:
    base = str(folder.absolute()).encode(errors="backslashreplace").decode()
    listed = pc.replace_substring(paths, "\\", "/")
    joined = pc.binary_join_element_wise(base, listed, "/")
    full = pc.if_else(pc.starts_with(listed, "/"), listed, joined)
    return with_folders(full, lambda parent: os.path.normpath(parent) + "/")


def _merit(rows: Ints) -> tuple[int, int]:
    return int((rows != ABSENT).sum()), int((rows >= 0).sum())


def _shown(names: Texts, chosen: NDArray[np.bool_]) -> str:
    rows = np.flatnonzero(chosen)
    return examples((repr(names[row].as_py()) for row in rows), len(rows))


def _refuse_gaps(key: Table, scores: Table, names: Texts, rows: Ints) -> None:
    if (ambiguous := rows == AMBIGUOUS).any():
        raise TableError(
            f"{scores.path}: ambiguous names; its rows do not match these trials of {key.path} one "
            f"to one: {_shown(names, ambiguous)}. Score the key's manifest, or give both files ids"
        )
    if (absent := rows == ABSENT).any():
        raise TableError(
            f"{scores.path}: scores are missing for {absent.sum():,} trials of {key.path}: "
            f"{_shown(names, absent)}. Its own names look like {trial_names(scores)[0].as_py()!r}"
        )
