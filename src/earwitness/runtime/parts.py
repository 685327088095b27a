"""Where the shipped graphs are, and what the values of a joined graph are called."""

from pathlib import Path

PARTS = Path(__file__).with_name("graphs")
INPUT = "waveforms"
POOLED = ("units", "steps")


def layer_output(layer: int) -> str:
    """`[frames, width]`."""
    return f"layer-{layer}"


def pooled_output(form: str, layer: int, module: int) -> str:
    """`[1, rows, units]`: the mean and the deviation in each half of the window, or each step."""
    return f"{form}-{layer}-{module}"
