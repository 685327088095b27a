"""A run's metrics log and learning curves."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from earwitness.extras import needing
from earwitness.files import write_figure, write_text

FILES = LOG_FILE, CURVES_FILE = "metrics.jsonl", "curves.png"
Histories = Mapping[int, Sequence[Mapping[str, Any]]]
"""The rows of each fold, by its number."""


def summary(row: Mapping[str, Any], fold: int | None) -> str:
    where = f"Fold {fold}, epoch" if fold else "Epoch"
    rate = "" if row["dev_eer"] is None else f", development EER {100 * row['dev_eer']:.2f} %"
    return f"{where} {row['epoch']}: loss {row['loss']:.4f}{rate}"


def write_log(folder: Path, histories: Histories) -> None:
    rows = ({"fold": fold, **row} for fold, history in histories.items() for row in history)
    write_text(folder / LOG_FILE, "".join(json.dumps(row) + "\n" for row in rows))


class Board:
    """TensorBoard's event files."""

    def __init__(self, folder: Path) -> None:
        with needing("tensorboard", "--tensorboard"):
            from torch.utils.tensorboard import SummaryWriter
        self._open = partial(SummaryWriter, str(folder))

    def write(self, run: str, row: Mapping[str, Any]) -> None:
        with self._open() as writer:
            for key in "loss", "dev_eer":
                if row[key] is not None:
                    writer.add_scalar(f"{key}/{run}", row[key], row["epoch"])


def draw_curves(folder: Path, histories: Histories) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    titles = {"loss": "Training loss", "dev_eer": "Development EER"}
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for fold, rows in histories.items():
            axes.plot(
                [r["epoch"] for r in rows], [r[key] for r in rows], ".-", label=f"fold {fold}"
            )
        axes.set(xlabel="Epoch", title=title, ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[1].yaxis.set_major_formatter(PercentFormatter(1))
    if len(histories) > 1:
        panels[0].legend()
    write_figure(folder / CURVES_FILE, figure, 110)
