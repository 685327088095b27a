"""`earwitness export`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import ModelOption
from earwitness.inference import export as exporting

Precision = StrEnum("Precision", ["float32", "int8"])


def export(
    output: Annotated[Path, typer.Option("-o", "--output", help="The ONNX file to write.")],
    model: ModelOption = "default",
    precision: Annotated[
        Precision, typer.Option(help="int8 is for ONNX Runtime on a CPU, one window at a time.")
    ] = Precision.float32,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write a model as one ONNX file, from waveform windows to scores and embeddings."""
    done = exporting.export(output, model, precision=str(precision), overwrite=overwrite)
    gaps = ", ".join(f"{name} within {gap:.2g}" for name, gap in done.differences.items())
    logging.getLogger("earwitness").info("Wrote %s; against PyTorch, %s", done.path, gaps)
