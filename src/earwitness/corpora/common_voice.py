"""Mozilla Common Voice: one release, or one of its locales."""

from collections.abc import Iterator
from pathlib import Path

from earwitness.corpora.tree import Columns, Listing, Tree
from earwitness.tables.reading import read_table
from earwitness.tables.vocabulary import BONAFIDE

GENDERS = {"male_masculine": "male", "female_feminine": "female"}  # newer releases' spellings


def common_voice(tree: Tree) -> Iterator[Listing]:
    for path, match in tree.files(r"(validated|train|dev|test)\.tsv"):
        # Sentences hold bare quotation marks.
        table = read_table(path, ("client_id", "path"), quoted=False)
        names, locale = table.text("path"), path.parent.name
        if "locale" in table.columns and len(table):
            locale = table.text("locale")[0] or locale
        columns: Columns = {
            "path": tree.find(path.parent / "clips", names),
            "label": [BONAFIDE] * len(names),
            "speaker": table.text("client_id"),
            "language": [locale] * len(names),
        }
        for name in ("gender", "age", "accent", "sentence"):
            if found := table.find(name, name + "s"):
                cells = table.text(found)
                columns[name] = [GENDERS.get(c, c) for c in cells] if name == "gender" else cells
        if seconds := _seconds(path.with_name("clip_durations.tsv")):
            columns["seconds"] = list(map(seconds.get, names))
        yield Listing(f"{locale}-{match[1]}", names, columns)


def _seconds(path: Path) -> dict[str, float]:
    if not path.is_file():
        return {}
    table = read_table(path, ("clip", "duration[ms]"))
    seconds = table.numbers(table.require("duration[ms]")) / 1000
    return dict(zip(table.text("clip"), seconds.tolist(), strict=True))
