"""Writes a report as one self-contained page, and its tables and figures as files of their own."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from earwitness.files import write_figure, write_text
from earwitness.tables.rendering import Grid, render

REPORT_FILE = "report.html"
DOTS_AN_INCH = 110
MOST_ROWS_OPEN = 30
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff; max-width: 72rem;
       margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de; }
p, h1, summary { overflow-wrap: anywhere; }
summary { font-weight: 600; cursor: pointer; }
details { margin: 1.5rem 0; overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.7rem; text-align: left; }
th { border-bottom: 2px solid #57606a; }
tbody tr:nth-child(even) { background: #f3f5f7; }
.figure { text-align: right; }
td.figure { white-space: nowrap; }
.note, figcaption { color: #57606a; font-size: 0.85rem; margin: 0.4rem 0; }
.caution { background: #fff6dd; border-left: 4px solid #bf8700; padding: 0.4rem 0.8rem; }
figure { margin: 1.5rem 0; }
img { max-width: 100%; }
"""


@dataclass(frozen=True)
class Picture:
    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Caution:
    text: str


Part = Grid | Picture | Caution | str
Sections = dict[str, list[Part]]
"""By heading."""


def write_report(folder: Path, title: str, sections: Sections) -> None:
    body, grids = [f"<h1>{escape(title)}</h1>"], []
    for heading, parts in sections.items():
        body += [f"<h2>{escape(heading)}</h2>"] * bool(parts)
        for part in parts:
            match part:
                case Grid():
                    grids.append(part)
                    body.append(_table(part))
                case Picture():
                    body.append(_picture(part, folder / "figures"))
                case Caution(text):
                    body.append(f'<p class="caution">{escape(text)}</p>')
                case _:
                    body.append(f"<p>{escape(part)}</p>")
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style>"
    )
    write_text(folder / "tables.md", render(grids, "markdown"))
    write_text(folder / "tables.tex", render(grids, "latex"))
    write_text(folder / REPORT_FILE, "\n".join([head, *body, "</html>\n"]))


def mean_and_spread(values: ArrayLike, decimals: int, scale: float = 1) -> str:
    """The mean ± the standard deviation, of those values that are not `None` or NaN."""
    array = np.array(values, np.float64).ravel() * scale
    if not len(array := array[~np.isnan(array)]):
        return "n/a"
    spread = f" ± {array.std(ddof=1):.{decimals}f}" if len(array) > 1 else ""
    return f"{array.mean():.{decimals}f}{spread}"


def _table(grid: Grid) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = ["text"] * grid.text_columns + ["figure"] * len(cells)
        shown = zip(kinds, map(escape, cells), strict=False)
        return "<tr>" + "".join(f'<{tag} class="{kind}">{c}</{tag}>' for kind, c in shown) + "</tr>"

    rows = "\n".join(row("td", cells) for cells in grid.rows)
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in grid.notes)
    return (
        f"<details{' open' * (len(grid.rows) <= MOST_ROWS_OPEN)}>"
        f"<summary>{escape(grid.title)}</summary>"
        f"<table><thead>{row('th', grid.header)}</thead><tbody>{rows}</tbody></table>"
        f"{notes}</details>"
    )


def _picture(picture: Picture, folder: Path) -> str:
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', picture.name.lower())}.png"
    png = write_figure(path, picture.figure, DOTS_AN_INCH)
    data, caption = base64.b64encode(png).decode(), escape(picture.caption)
    return (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{data}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
