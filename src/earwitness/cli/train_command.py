"""`earwitness train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from earwitness.cli.options import DeviceOption, PrecisionOption, SetOption
from earwitness.extras import needing
from earwitness.settings import parse_assignments
from earwitness.training.recipe import load_recipe


def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or a built-in recipe's name.")],
    manifests: Annotated[
        list[Path], typer.Option("--train", help="A training manifest; may be repeated.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="The model folder to write.")],
    dev: Annotated[
        list[Path] | None,
        typer.Option(help="A manifest to choose the epoch and calibrate on; may be repeated."),
    ] = None,
    assignments: SetOption = None,
    onto: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Keep this model's detector or speaker head as well."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is in the folder.")
    ] = False,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also log each epoch here, for TensorBoard.")
    ] = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Train a detector or a speaker head. Run it again to resume."""
    overrides = parse_assignments(assignments or ())
    if precision:
        overrides["encoder.precision"] = precision.value
    loaded = load_recipe(recipe, overrides)

    with needing("train", "train"):
        from earwitness.training import run

    model = run.train(
        loaded,
        manifests,
        dev,
        output,
        device=device,
        overwrite=overwrite,
        onto=onto,
        tensorboard=tensorboard,
    )
    logging.getLogger("earwitness").info("Wrote %s to %s", model.version, output)
