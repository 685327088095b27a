"""In-the-Wild (Müller et al., "Does Audio Deepfake Detection Generalize?")."""

from collections.abc import Iterator

from earwitness.corpora.manifest import read_manifest
from earwitness.corpora.tree import Columns, Listing, Tree


def in_the_wild(tree: Tree) -> Iterator[Listing]:
    for path, _ in tree.files(r"meta\.csv"):
        clips = read_manifest(path)
        names = [clip.listed for clip in clips]
        columns: Columns = {
            "path": tree.find(path.parent, names),
            "id": names,
            "label": [clip.label for clip in clips],
            "speaker": [clip.speaker for clip in clips],
        }
        yield Listing("eval", names, columns)
