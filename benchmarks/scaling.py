"""Times `prepare`, `evaluate`, training and a study at one size and ten times that.

    python benchmarks/scaling.py detect-train.csv

The tables are synthetic, in ASVspoof 5's formats, with an empty file for each trial.
`default-detector` is trained twice on each size, with an empty cache and then with a full one. The
second run is head training, with start-up and checks; the difference is the caching. The study has
three cells that train on a few clips, and a test list of the given size.
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from evaluation import write_files
from processes import EARWITNESS, timed


def tables(folder: Path, trials: int) -> dict[str, float]:
    write_files(folder, trials)
    key = (folder / "key.tsv").rename(folder / "ASVspoof5.eval.track_1.tsv")
    (folder / "flac").mkdir()
    for number in range(trials):
        (folder / f"flac/E_{number:010}.flac").touch()
    commands = ("prepare", "asvspoof5", ".", "-o", "lists"), ("evaluate", "a.tsv", "--key", key)
    return {f"`{c[0]}`": timed(EARWITNESS, *c, cwd=folder).seconds for c in commands}


def training(folder: Path, crops: int, manifest: Path) -> dict[str, float]:
    train = EARWITNESS, "train", "default-detector", "--train", manifest.resolve()
    sizes = f"--set=data.crops={crops}", "--set=cache.folder=features"
    first, second = (timed(*train, *sizes, "-o", name, cwd=folder).seconds for name in "ab")
    return {"Feature caching": first - second, "Head training": second}


def study(folder: Path, clips: int, manifest: Path) -> dict[str, float]:
    with manifest.open() as file:
        rows = [(manifest.resolve().parent / r["path"], r["label"]) for r in csv.DictReader(file)]
    random.Random(0).shuffle(rows)
    for name, own in ("train", rows[-100:]), ("dev", rows[-200:-100]), ("test", rows[:clips]):
        with (folder / f"{name}.csv").open("w") as file:
            csv.writer(file).writerows([("path", "label"), *own])
    keys = "encoder.name=w2v-bert-2.0 recipe=frozen-mhfa encoder.depth=4 epochs=1 cache.folder=c"
    keys += " windows.samples=19200 encoder.precision=auto"
    call = [EARWITNESS, "study", "objective", "-o", "results"]
    call += [f"--set={key}" for key in keys.split()]
    call += [f"--{name}={name}.csv" for name in ("train", "dev", "test")]
    plan, whole = timed(*call, "--dry-run", cwd=folder), timed(*call, cwd=folder)
    cached = sum(path.stat().st_size for path in (folder / "c").rglob("*")) / 1e6
    figures = {"A study": whole.seconds, "Its plan, which hashes the audio": plan.seconds}
    return figures | {"Its peak memory, MB": whole.megabytes, "Its cache, MB": cached}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--trials", type=int, default=68_000)
    parser.add_argument("--crops", type=int, default=200)
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--only", choices=["trials", "crops", "test clips"])
    options = parser.parse_args()
    jobs = {
        "trials": (tables, options.trials),
        "crops": (lambda *place: training(*place, options.manifest), options.crops),
        "test clips": (lambda *place: study(*place, options.manifest), options.clips),
    }
    jobs = {options.only: jobs[options.only]} if options.only else jobs
    print("| Job | Size | Seconds | At ten times the size |\n|---|--:|--:|--:|")
    for unit, (job, size) in jobs.items():
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            small, large = job(Path(one), size), job(Path(other), 10 * size)
        for name, seconds in small.items():
            print(f"| {name} | {size:,} {unit} | {seconds:.1f} | {large[name]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
