"""VoxCeleb 1 and 2: audio at `<speaker>/<video>/<number>`, and the verification lists."""

import re
from collections.abc import Iterator

from earwitness.corpora.tree import Columns, Listing, Tree
from earwitness.corpora.trials import read_trials
from earwitness.tables.vocabulary import BONAFIDE


def voxceleb(tree: Tree) -> Iterator[Listing]:
    """The speakers of the original test list make `test`, and the others `dev`."""
    audio: dict[str, str] = {}
    for folder, files in tree.folders.items():
        if re.fullmatch(r"id\d{5}", folder.parent.name):
            # A clip that was converted to WAV may still have its M4A beside it; the WAV sorts last.
            stems = {file[:-4]: file for file in files if file.endswith((".m4a", ".wav"))}
            for file in stems.values():
                audio[f"{folder.parent.name}/{folder.name}/{file}"] = f"{folder}/{file}"
    held_out = set()
    for path, match in tree.files(r"(veri_test2?|list_test_(all|hard)2?)\.txt"):
        trials = read_trials(path)
        if match[1].startswith("veri_test"):
            held_out |= set(map(_speaker, {*trials.known, *trials.questioned}))
        columns: Columns = {
            "known": list(map(audio.get, trials.known)),
            "questioned": list(map(audio.get, trials.questioned)),
            "speaker": list(map(_speaker, trials.known)),
        }
        labels = {} if trials.target is None else {"label": trials.target.astype(int).tolist()}
        names = list(map(" ".join, zip(trials.known, trials.questioned, strict=True)))
        yield Listing(f"{match[1]}-trials", names, {**columns, **labels})
    for split, is_test in (("dev" if held_out else "all", False), ("test", True)):
        if ids := [name for name in audio if (_speaker(name) in held_out) == is_test]:
            manifest = {
                "path": [audio[name] for name in ids],
                "id": ids,
                "label": [BONAFIDE] * len(ids),
                "speaker": list(map(_speaker, ids)),
                "session": [name.split("/")[1] for name in ids],
            }
            yield Listing(split, ids, manifest)


def _speaker(name: str) -> str:
    return name.partition("/")[0]
