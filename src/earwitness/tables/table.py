"""Columns of text that remember where they came from, so that a fault can name its line."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from earwitness.errors import TableError

Texts: TypeAlias = Any  # an Arrow array of strings, without nulls
EXAMPLES_SHOWN = 3
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


def keyword(text: str) -> str:
    """A column name or label, whatever its case and spacing: `CM-Score ` gives `cm_score`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


def examples(items: Iterable[object], count: int) -> str:
    """The first few of `count` items, for a message."""
    shown = ", ".join(map(str, islice(items, EXAMPLES_SHOWN)))
    return shown + (f" and {count - EXAMPLES_SHOWN:,} more" if count > EXAMPLES_SHOWN else "")


def as_numpy(values: Any) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def matches(texts: Texts, pattern: str) -> NDArray[np.bool_]:
    return as_numpy(pc.match_substring_regex(texts, pattern))


def composed(texts: Texts) -> Texts:
    """One spelling for each accented letter; macOS stores the accent apart."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    return pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()], texts.type)


def encoded(texts: Texts) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct values in order of appearance, and each row's index among them."""
    coded = pc.dictionary_encode(texts)
    return coded.dictionary.to_pylist(), as_numpy(coded.indices)


def respelt(texts: Texts, spell: Callable[[str], str]) -> Texts:
    """Each cell through `spell`, which is called once for each distinct value."""
    values, index = encoded(texts)
    return pa.array(map(spell, values), pa.string()).take(index)


def with_folders(paths: Texts, spell: Callable[[str], str]) -> Texts:
    """Each path's folder, with its last slash, through `spell`. Every path needs a slash."""
    halves = pc.split_pattern(paths, "/", max_splits=1, reverse=True)
    folders = respelt(pc.list_element(halves, 0), lambda folder: spell(folder + "/"))
    return pc.binary_join_element_wise(folders, pc.list_element(halves, 1), "")


@dataclass(frozen=True)
class Table:
    """A file's rows. Without a header, its columns are named `1`, `2` and so on."""

    path: Path
    columns: Mapping[str, Texts]
    lines: NDArray[np.int64]
    has_header: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column."""
        return next((name for name in names if name in self.columns), None)

    def require(self, *names: str) -> str:
        if found := self.find(*names):
            return found
        raise TableError(
            f"{self.path}: no column {' or '.join(map(repr, names))}; "
            f"its columns are {', '.join(self.columns)}"
        )

    def named(self, names: Iterable[str]) -> Self:
        """Give the columns names, in order. Those named `_` are dropped."""
        pairs = zip(names, self.columns.values(), strict=True)
        return replace(self, columns={name: texts for name, texts in pairs if name != "_"})

    def taken(self, rows: NDArray[np.int64]) -> Self:
        columns = {name: texts.take(rows) for name, texts in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def text(self, name: str) -> list[str]:
        """A column as Python strings; equal cells share one."""
        values, index = encoded(self.columns[self.require(name)])
        return list(np.array(values, object)[index])

    def is_empty(self, name: str) -> NDArray[np.bool_]:
        return as_numpy(pc.equal(self.columns[name], ""))

    def refuse(self, bad: NDArray[np.bool_], name: str, fault: str) -> None:
        """Raise if any row is `bad`, quoting those rows' cells of the column `name`."""
        if len(rows := np.flatnonzero(bad)):
            cells = (
                f"line {self.lines[i]} ({self.columns[name][i].as_py()[:120]!r})" for i in rows
            )
            raise TableError(f"{self.path}: {fault}: {examples(cells, len(rows))}")

    def coded(self, name: str, codes: Mapping[str, int], expected: str) -> NDArray[np.int8]:
        """Look up each cell of a column of keywords."""
        values, index = encoded(self.columns[name])
        words = [keyword(value) for value in values]
        unknown = np.array([word not in codes for word in words], bool)
        self.refuse(unknown[index], name, f"{name} must be {expected}")
        return np.array([codes[word] for word in words], np.int8)[index]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of finite numbers. An empty cell gives NaN, and nothing else does."""
        texts, empty = self.columns[name], self.is_empty(name)
        if empty.any():
            texts = pc.if_else(empty, "nan", texts)
        try:
            values = as_numpy(pc.cast(texts, pa.float64()))
        except pa.ArrowInvalid:
            values = as_numpy(pc.cast(self._plain_numbers(name, texts), pa.float64()))
        self.refuse(~np.isfinite(values) & ~empty, name, f"{name} is not finite")
        return values

    def _plain_numbers(self, name: str, texts: Texts) -> Texts:
        """Respell the decimal commas and minus signs that spreadsheets write."""
        texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
        commas = matches(texts, r"^[+-]?[\d.]*,\d")
        thousands = matches(texts, r"^[+-]?[1-9]\d{0,2},\d{3}$")
        if matches(texts, r"\d\.\d").any() or (commas == thousands).all():
            fault = f"a comma in {name} may mark decimals or thousands; write numbers like 1234.5"
            self.refuse(commas, name, fault)
        texts = pc.replace_substring(texts, ",", ".")
        self.refuse(~matches(texts, NUMBER), name, f"{name} is not a number")
        return texts
