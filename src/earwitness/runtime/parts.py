"""Where the shipped graphs are, and what the values of a joined graph are called."""

from pathlib import Path

PARTS = Path(__file__).with_name("graphs")
INPUT = "waveforms"


def layer_output(layer: int) -> str:
    """`[frames, width]`."""
    return f"layer-{layer}"


def units_output(layer: int, module: int) -> str:
    """`[1, 4, units]`: the mean and the deviation in each half of the window."""
    return f"units-{layer}-{module}"
