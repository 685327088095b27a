"""Score files: this tool's records, the challenges' submissions, and plain tables."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from earwitness.errors import TableError, UsageError
from earwitness.evaluation.joining import join, naming_columns, refuse_repeats, trial_names
from earwitness.evaluation.keys import LABEL_COLUMNS, NAMING_COLUMNS, Key, as_key, read_key
from earwitness.evaluation.ranking import Floats
from earwitness.tables import layouts
from earwitness.tables.reading import read_table
from earwitness.tables.table import Table, as_numpy, keyword, matches

LARGEST_SCORE = 1e100  # so that sums of squares stay finite
COUNTERMEASURE_COLUMNS = ("bonafide_score", "cm_score")
SPEAKER_COLUMNS = ("speaker_score", "asv_score")
SCORE_COLUMNS = {
    "detection": (*COUNTERMEASURE_COLUMNS, "score", "logit", "llr"),
    "speaker": (*SPEAKER_COLUMNS, "score", "llr"),
    "sasv": ("sasv_score", "score"),
}
HEADER_NAMES = {*NAMING_COLUMNS, *LABEL_COLUMNS}.union(*SCORE_COLUMNS.values())


@dataclass(frozen=True)
class Scores:
    """A score file's rows, perhaps put in the order of a key."""

    table: Table

    def find(self, *names: str) -> str | None:
        """The first of these columns that is in use; ASVspoof 5 fills an unused one with `-`."""
        for name in filter(self.table.columns.__contains__, names):
            if not any(pc.all(pc.equal(self.table.columns[name], no)).as_py() for no in ("-", "")):
                return name
        return None

    def column_for(self, task: str) -> str:
        if found := self.find(*SCORE_COLUMNS[task]):
            return found
        parts = self.find(*SPEAKER_COLUMNS), self.find(*COUNTERMEASURE_COLUMNS)
        if task == "sasv" and all(parts):
            return "+".join(map(str, parts))
        return self.table.require(*SCORE_COLUMNS[task])

    def values(self, column: str) -> Floats:
        """A column, or a sum such as `asv_score+cm_score`. NaN marks a trial left unscored."""
        table = self.table
        excused = np.zeros(len(table), bool)
        total = np.zeros(len(table))
        for name in map(keyword, column.split("+")):
            if name not in table.columns:
                columns = ", ".join(table.columns)
                raise UsageError(f"{table.path}: no column {name!r}; it has {columns}")
            values = table.numbers(name)
            if (empty := np.isnan(values)).any():
                if "verdict" in table.columns:
                    excused = matches(table.columns["verdict"], "(?i)^(no.speech|error)$")
                named = next(iter(naming_columns(table)), name)
                fault = f"{name} is missing, and no verdict of no_speech or error explains it"
                table.refuse(empty & ~excused, named, fault)
            table.refuse(np.abs(values) > LARGEST_SCORE, name, f"{name} is as good as infinite")
            total += values
        return total

    def models(self) -> set[str]:
        """The models that the rows say they came from."""
        if "model" not in self.table.columns:
            return set()
        return set(as_numpy(self.table.columns["model"].unique())) - {""}

    def matched(self, key: Key) -> "Scores":
        """One row for each trial that the key keeps, in its order."""
        return Scores(self.table.taken(join(key.table, self.table, key.kept, key.is_paired)))


def read_scores(path: str | Path) -> Scores:
    table = read_table(path, HEADER_NAMES)
    table = layouts.with_names(table, layouts.SCORES, "a line of scores, such as 'id score'")
    if not len(table):
        raise TableError(f"{path}: the file holds no scores")
    return Scores(table)


def read_labelled(
    path: str | Path, key: str | Path | None, task: str | None = None, subset: str | None = None
) -> tuple[Key, Scores]:
    """A key and its scores. Without `key`, the score file must hold the labels itself."""
    if key is not None:
        with ThreadPoolExecutor(1) as pool:  # Arrow reads without the GIL
            reading_key = pool.submit(read_key, key, task=task, subset=subset)
            scores, truth = read_scores(path), reading_key.result()
        return truth, scores.matched(truth)
    scores = read_scores(path)
    if not scores.table.find(*LABEL_COLUMNS):
        raise UsageError(f"{path}: the file holds no labels; give them with --key")
    truth = as_key(scores.table, task, subset)
    if naming_columns(scores.table) and not truth.is_paired:
        refuse_repeats(scores.table, trial_names(scores.table))
    return truth, Scores(scores.table.taken(np.flatnonzero(truth.kept)))
