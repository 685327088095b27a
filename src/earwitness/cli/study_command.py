"""`earwitness study`."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from earwitness.cli.options import DeviceOption, PrecisionOption, RayOption, SetOption
from earwitness.cli.overwriting import OverwriteOption
from earwitness.extras import needing
from earwitness.settings import parse_assignments
from earwitness.studies.spec import load_spec
from earwitness.tables.rendering import Grid, terminal

LIST_OPTIONS = ("--train", "--test")


class StudyCommand(TyperCommand):
    """Reads `--test A B` as `--test A --test B`, once SPEC has been given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [p for p in self.params if p.param_type_name == "option"]
        valued = {name for p in options if not getattr(p, "is_flag", False) for name in p.opts}
        spelt: list[str] = []
        loose: list[tuple[int, str]] = []  # each word that no option takes, and the last option
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif not spelt or spelt[-1] not in valued:
                loose.append((len(spelt), option))
            spelt.append(word)
        extra = [(place, option) for place, option in loose if option in LIST_OPTIONS]
        if len(extra) == len(loose):  # then SPEC follows a list, and is the last of them
            extra = extra[:-1]
        for place, option in reversed(extra):
            spelt.insert(place, option)
        return super().parse_args(ctx, spelt)


PARSER = StudyCommand


def study(
    spec: Annotated[str, typer.Argument(help="A TOML file, or a built-in spec's name.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for all results.")],
    train: Annotated[
        list[Path] | None, typer.Option(metavar="M...", help="Training manifests.")
    ] = None,
    dev: Annotated[
        Path | None,
        typer.Option(metavar="M", help="To choose and calibrate on.  [default: part of --train]"),
    ] = None,
    test: Annotated[list[Path] | None, typer.Option(metavar="M...", help="Test manifests.")] = None,
    assignments: SetOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the cells, disk and time, and run nothing.")
    ] = False,
    overwrite: OverwriteOption = False,
    ray: RayOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Run a grid of trainings, and report on it. Run it again to resume or extend it."""
    given = {"train": train, "dev": dev, "test": test, "encoder.precision": precision}
    overrides = parse_assignments(assignments or ())
    loaded = load_spec(spec, overrides | {key: value for key, value in given.items() if value})

    with needing("train", "study"):
        from earwitness.studies.page import Caution
        from earwitness.studies.study import plan_study, run_study

    log = logging.getLogger("earwitness")
    if dry_run:
        plan = plan_study(loaded, output, device=device, ray=ray, overwrite=overwrite)
        sys.stdout.write(terminal(plan.grid()))
        raise typer.Exit(int(any(state == "failed" for _, state in plan.cells)))
    outcome = run_study(loaded, output, device=device, ray=ray, overwrite=overwrite)
    for part in outcome.summary:
        if isinstance(part, Grid):
            print(terminal(part))
        elif isinstance(part, Caution):
            log.warning("%s", part.text)
    log.info("Wrote %s", outcome.report)
    if outcome.failures:
        log.error("%d cells failed; run this again to retry them", len(outcome.failures))
        raise typer.Exit(1)
