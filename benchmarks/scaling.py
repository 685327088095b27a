"""Times feature caching and head training at one size and at ten times that.

    python benchmarks/scaling.py detect-train.csv

`default-detector` is trained twice on each size, with an empty cache and then with a full one. The
second run is head training, with start-up and checks; the difference is the caching.
"""

import argparse
import tempfile
from pathlib import Path

from processes import EARWITNESS, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--crops", type=int, default=200)
    options = parser.parse_args()
    print("| Crops | Caching s | Head training s |\n|--:|--:|--:|")
    for crops in options.crops, 10 * options.crops:
        with tempfile.TemporaryDirectory() as folder:
            train = EARWITNESS, "train", "default-detector", "--train", options.manifest.resolve()
            sizes = f"--set=data.crops={crops}", "--set=cache.folder=features"
            first, second = (timed(*train, *sizes, "-o", n, cwd=folder).seconds for n in "ab")
        print(f"| {crops:,} | {first - second:.1f} | {second:.1f} |", flush=True)


if __name__ == "__main__":
    main()
