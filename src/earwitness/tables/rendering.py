"""Tables of results for a terminal, Markdown and LaTeX. Cells are text, and stay text."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from earwitness.tables.text import printable

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Grid:
    """The first `text_columns` columns are aligned left, and the others, figures, right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1


def terminal(grid: Grid) -> str:
    header, *rows = _aligned(grid, printable)
    lines = [header, ["-" * cell_len(cell) for cell in header], *rows]
    body = ("  ".join(cells).rstrip() for cells in lines)
    return "\n".join([printable(grid.title), *body, *map(printable, grid.notes)]) + "\n"


def markdown(grid: Grid) -> str:
    header, *rows = _aligned(grid, _markdown_text)
    rule = [
        "-" * max(cell_len(cell) - 1, 2) + ("-" if column < grid.text_columns else ":")
        for column, cell in enumerate(header)
    ]
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
    title = f"**{_markdown_text(grid.title)}**"
    return "\n\n".join([title, body, *map(_markdown_text, grid.notes)]) + "\n"


def latex(grid: Grid) -> str:
    """A `table` that needs the booktabs package."""
    header, *rows = (" & ".join(cells) + r" \\" for cells in _aligned(grid, _latex_text))
    alignment = ("l" * grid.text_columns).ljust(len(grid.header), "r")
    caption = " ".join(map(_latex_text, [grid.title + ".", *grid.notes]))
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def render(grids: Iterable[Grid], form: str) -> str:
    """Several grids as one text; `form` is table, markdown or latex."""
    return "\n".join(map({"table": terminal, "markdown": markdown, "latex": latex}[form], grids))


def _aligned(grid: Grid, escape: Callable[[str], str]) -> list[list[str]]:
    lines = [[escape(cell) for cell in cells] for cells in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < grid.text_columns else space + cell

    return [[padded(*cell) for cell in enumerate(cells)] for cells in lines]


def _markdown_text(text: str) -> str:
    # A bracket alone is no link, and an underscore inside a word is no emphasis.
    special = r"[\\`*|<>&~$]|(?<=\])[(:]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    # After the \\ that ends a row, a bracket or star would be read as its argument.
    return re.sub(r"^(?=[\[*])", "{}", printable(text).translate(LATEX_ESCAPES))
