"""The `earwitness` command: its subcommands, its log and its exit status."""

import logging
import sys

import typer

from earwitness.cli.calibrate import calibrate
from earwitness.cli.compare import compare
from earwitness.cli.detect import detect
from earwitness.cli.embed import embed
from earwitness.cli.evaluate import evaluate
from earwitness.cli.export import export
from earwitness.cli.fuse import fuse
from earwitness.cli.prepare import prepare
from earwitness.cli.serve import serve
from earwitness.cli.study import StudyCommand, study
from earwitness.cli.terminal import StderrLog, explain, flush_results
from earwitness.cli.train import train
from earwitness.cli.verify import verify
from earwitness.errors import EarwitnessError, UsageError

app = typer.Typer(
    help="Tell whether a voice is human, and whether it is who it claims to be.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"earwitness {version('earwitness')}")
        raise typer.Exit


@app.callback()
def options(
    version: bool = typer.Option(
        False, "--version", callback=show_version, help="Show the version."
    ),
) -> None:
    pass


app.command()(detect)
app.command()(verify)
app.command()(embed)
app.command()(serve)
app.command()(prepare)
app.command()(train)
app.command(cls=StudyCommand)(study)
app.command()(evaluate)
app.command()(compare)
app.command()(calibrate)
app.command()(fuse)
app.command()(export)


def main() -> None:
    """Exit with 0 when every input was read, 1 when one was not, and 2 for a wrong call."""
    log = logging.getLogger("earwitness")
    log.handlers = [StderrLog()]
    log.setLevel(logging.INFO)
    try:
        try:
            app(prog_name="earwitness")
        finally:
            flush_results()
    except EarwitnessError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error("%s", explain(error))
        sys.exit(1)
