"""Times `prepare`, `evaluate`, feature caching and head training at one size and ten times that.

    python benchmarks/scaling.py detect-train.csv

The tables are synthetic, in ASVspoof 5's formats, with an empty file for each trial.
`default-detector` is trained twice on each size, with an empty cache and then with a full one. The
second run is head training, with start-up and checks; the difference is the caching.
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--trials", type=int, default=68_000)
    parser.add_argument("--crops", type=int, default=200)
    options = parser.parse_args()
    jobs = {
        "trials": (tables, options.trials),
        "crops": (lambda *place: training(*place, options.manifest), options.crops),
    }
    print("| Job | Size | Seconds | At ten times the size |\n|---|--:|--:|--:|")
    for unit, (job, size) in jobs.items():
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            small, large = job(Path(one), size), job(Path(other), 10 * size)
        for name, seconds in small.items():
            print(f"| {name} | {size:,} {unit} | {seconds:.1f} | {large[name]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
