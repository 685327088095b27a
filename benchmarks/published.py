"""Trains the published detectors beside a linear probe, at a size that fits two cores.

    python benchmarks/published.py CORPUS RESULTS [frozen] [tuned] [report]

Every system has the same clips, the same 2 s windows, and layers 3 and 4 of a four-layer encoder.
Finished steps are kept in RESULTS.
"""

import argparse
import csv
import json
from pathlib import Path

from processes import EARWITNESS, timed

from earwitness.corpora.manifest import read_manifest, write_manifest
from earwitness.studies.spec import load_spec
from earwitness.studies.study import run_study
from earwitness.training.folds import assign_folds
from earwitness.training.sampling import balanced

CLIPS = {"train": 3000, "dev": 500}
TESTS = ("detect-test", "wild-test")
GRID = Path(__file__).with_name("specs") / "two-encoders.toml"
SHARED = load_spec(GRID).set | {"encoder.name": "w2v-bert-2.0"}
CLEAN = {f"augment.{step}": 0 for step in ("speed", "room", "noise", "rawboost", "codec")}
TUNED = CLEAN | {"seeds": [42]}  # the probe and the frozen recipes have no augmentation either
SHORT = TUNED | {"optimiser.rate": 3e-4}  # for 1,500 steps, not 22,500
PROBE = {"encoder.depth": 4, "windows.mode": "centre", "windows.samples": 32300}
PROBE |= {"head.layers": [-2, -1], "keep": "best"}


class Runs:
    def __init__(self, corpus: Path, results: Path) -> None:
        self.results, self.tests = results, [corpus / f"{name}.csv" for name in TESTS]
        fold_of = assign_folds(read_manifest(corpus / "detect-train.csv"), 5)
        for name, count in CLIPS.items():
            clips = [clip for clip, fold in fold_of.items() if (fold == 0) == (name == "dev")]
            if not (path := results / f"{name}.csv").exists():
                write_manifest(path, (view.clip for view in balanced(clips, count, 1)))

    def study(self, name: str, spec: str | Path, settings: dict[str, object]) -> None:
        data = {key: self.results / f"{key}.csv" for key in CLIPS} | {"test": self.tests}
        assert not run_study(load_spec(spec, settings | data), self.results / name).failures

    def one(self, name: str, recipe: str, settings: dict[str, object]) -> None:
        (spec := self.results / f"{name}.toml").write_text(f'recipe = "{recipe}"\n')
        self.study(name, spec, SHARED | settings)

    def rows(self, name: str, **values: str) -> list[dict[str, str]]:
        with (self.results / name / "results.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if values.items() <= row.items()]
        return [row | {"scores": str(self.results / name / row["scores"])} for row in rows]

    def frozen(self) -> None:
        self.study("probe", "layers", PROBE)
        self.study("grid", GRID, {"encoder.name": ["w2v-bert-2.0"]})
        both = {"encoder.name": load_spec(GRID).grid["encoder.name"]}
        self.study("normalisation", "normalisation", SHARED | both)
        self.study("grid", GRID, {})

    def tuned(self) -> None:
        self.one("wpt", "wpt", SHORT | {"optimiser.prompt_rate": 1e-3})
        live = {"encoder.prompts": None, "cache.enabled": False}  # cropped afresh, as in `wpt`
        self.one("no-prompts", "wpt", SHORT | live)
        start = str(Path(self.rows("wpt")[0]["scores"]).with_name("model"))
        tuned = TUNED | {"epochs": 1, "encoder.tuned_layers": 2, "warm_start.model": start}
        self.one("partial-finetune", "partial-finetune", tuned)

    def report(self) -> None:
        for test, key in zip(TESTS, self.tests, strict=True):
            own = {"encoder.name": "w2v-bert-2.0"}
            systems = {name: self.rows(name, test=test) for name in ("probe", "no-prompts")}
            members = {
                **{
                    name: self.rows("grid", test=test, recipe=name, **own)
                    for name in ("frozen-mhfa", "frozen-aasist")
                },
                **{name: self.rows(name, test=test) for name in ("wpt", "partial-finetune")},
            }
            fused = self.results / f"fusion-{test}.csv"
            firsts = [rows[0]["scores"] for rows in members.values()]
            timed(EARWITNESS, "fuse", *firsts, "--statistics", "eval", "-o", fused)
            files = {n: ",".join(r["scores"] for r in rs) for n, rs in (systems | members).items()}
            files["fusion"] = str(fused)
            best = min(members, key=lambda name: float(members[name][0]["eer"]))
            files[f"{best}, one seed"] = members[best][0]["scores"]
            pairs = [(name, "probe") for name in [*members, "no-prompts"]]
            for a, b in [*pairs, ("wpt", "no-prompts"), ("fusion", f"{best}, one seed")]:
                call = "compare", files[a], files[b], "--key", key, "--format", "json"
                found = json.loads(timed(EARWITNESS, *call).output)
                rates = (f"{100 * found[side]['mean']:.1f}" for side in "ab")
                print(test, a, "against", b, *rates, [round(100 * v, 1) for v in found["interval"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in "corpus", "results":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", default=["frozen", "tuned", "report"])
    options = parser.parse_args()
    runs = Runs(options.corpus, options.results)
    for part in options.parts:
        getattr(runs, part)()
