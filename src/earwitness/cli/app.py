"""The `earwitness` command: its subcommands, its log and its exit status."""

import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module, metadata

import typer

from earwitness.cli.terminal import StderrLog, explain, flush_results
from earwitness.errors import EarwitnessError, UsageError

COMMANDS = {
    "detect": "Tell whether a voice is human or synthetic.",
    "verify": "Tell whether a voice is that of a known person.",
    "embed": "Save speaker embeddings.",
    "enroll": "Add a person's voice to a gallery.",
    "search": "Find who of a gallery speaks in each recording.",
    "link": "Group the voices of many recordings.",
    "triage": "Rank calls by what deserves a listen.",
    "gallery": "List, rename, tag, remove or export a gallery's names.",
    "serve": "Serve a web page and an HTTP API.",
    "download": "Fetch all that a model needs, to work without a network.",
    "prepare": "Write manifests and trial lists for a corpus.",
    "train": "Train a detector or a speaker head.",
    "study": "Run a grid of trainings, and report on it.",
    "evaluate": "Measure scores against a key.",
    "compare": "Test whether two systems differ.",
    "calibrate": "Fit a model's thresholds to labelled scores.",
    "fuse": "Fuse several systems' scores, or their models.",
    "export": "Write a model as one ONNX file.",
}
"""Each is the function of its name in `cli.NAME_command`."""


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"earwitness {metadata.version('earwitness')}")
        raise typer.Exit


def options(
    version: bool = typer.Option(
        False, "--version", callback=show_version, help="Show the version."
    ),
) -> None:
    """Tell whether a voice is human, and whether it is who it claims to be."""


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that is called gets imported; the others are there to be listed."""
    app = typer.Typer(
        callback=options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    called = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        module = import_module(f"earwitness.cli.{name}_command") if name == called else None
        command = getattr(module, name, lambda: None)
        app.command(name, cls=getattr(module, "PARSER", None), short_help=summary)(command)
    return app


def main() -> None:
    """Exit with 0 when every input was read, 1 when one was not, and 2 for a wrong call."""
    log = logging.getLogger("earwitness")
    log.handlers = [StderrLog()]
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app_for(sys.argv[1:])(prog_name="earwitness")
        finally:
            flush_results()
    except EarwitnessError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error("%s", explain(error))
        sys.exit(1)
    except MemoryError:
        log.error("this needs more memory than is free")
        sys.exit(1)
