"""A corpus as it was downloaded, and the lists that its reader finds in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from earwitness.errors import DataError, UsageError
from earwitness.files import walk
from earwitness.tables.table import Texts

Columns = dict[str, Sequence[object] | Texts]


@dataclass(frozen=True)
class Listing:
    """The columns of one manifest or trial list. A `path`, `known` or `questioned` cell holds full
    paths, or None where the audio is absent."""

    name: str
    names: Sequence[str] | Texts  # what the corpus calls each row, to report the absent ones
    columns: Mapping[str, Sequence[object] | Texts]


@dataclass(frozen=True)
class Audio:
    stems: Texts
    paths: Texts

    def find(self, stems: Texts) -> Texts:
        """The full path of each, or null."""
        return self.paths.take(pc.index_in(stems, self.stems))


class Tree:
    """The files under a folder, walked once. Hidden ones are left out, and links are followed."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UsageError(f"{root}: not a folder")
        self.root = root.absolute()
        self.folders = {
            folder: [name for name in names if name[0] != "."]
            for folder, names in walk(self.root, _raise)
        }

    def files(self, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
        """The files whose whole name matches a regular expression."""
        matcher = re.compile(pattern).fullmatch
        for folder, names in self.folders.items():
            yield from ((folder / match[0], match) for match in map(matcher, names) if match)

    def audio_by_stem(self, suffix: str, *, outside: str) -> Audio:
        """The files with this suffix, leaving out folders whose name matches `outside`."""
        stems, paths = [as_texts([])], [as_texts([])]
        for folder, names in self.folders.items():
            if re.search(outside, str(folder.relative_to(self.root))):
                continue
            if files := as_texts([name for name in names if name.endswith(suffix)]):
                stems.append(pc.utf8_slice_codeunits(files, 0, -len(suffix)))
                paths.append(pc.binary_join_element_wise(as_texts([str(folder)])[0], files, "/"))
        audio = Audio(pa.concat_arrays(stems), pa.concat_arrays(paths))
        firsts = audio.find(audio.stems)
        if (twice := pc.index(pc.equal(firsts, audio.paths), False).as_py()) >= 0:
            both = f"{firsts[twice]} and {audio.paths[twice]}"
            raise DataError(f"{both} have one id; prepare one copy's folder")
        return audio

    def find(self, folder: Path, names: Sequence[str]) -> list[str | None]:
        """The full path of each name that is a file in `folder`."""
        present = set(self.folders.get(folder, ()))
        return [f"{folder}/{name}" if name in present else None for name in names]


def as_texts(cells: Sequence[object] | Texts) -> Texts:
    """Cells as they will be written; None is an empty one."""
    try:
        return pc.cast(pa.array(cells), pa.string()).fill_null("")
    except UnicodeEncodeError as error:
        fault = "this name is not UTF-8, so no list can hold it; rename it"
        raise DataError(f"{error.object}: {fault}") from None


def _raise(error: OSError) -> None:
    raise error
