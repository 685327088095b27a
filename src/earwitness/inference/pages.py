"""Self-contained HTML pages: no script, no audio, and no need of a server."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from earwitness.inference import wording
from earwitness.inference.detection import Detection
from earwitness.inference.model import Model
from earwitness.inference.reasons import ADVICE
from earwitness.inference.verification import Verification
from earwitness.tables.text import printable

MARK = '<!doctype html><html lang="en" data-earwitness="{}">'
"""How a page of each kind starts."""


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("earwitness.inference"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {"wording": wording, "advice": ADVICE}
    return environment


def page(kind: str, **values: Any) -> str:
    made = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    template = _templates().get_template(f"{kind}.html")
    return MARK.format(kind) + template.render(made=made, version=version("earwitness"), **values)


def report(
    records: Sequence[Detection],
    digests: Sequence[str | None],
    model: Model,
    trials: Sequence[Verification] = (),
) -> str:
    """`digests` are the SHA-256 of each record's file. The error rates are `model`'s, so they
    are left out if another one judged."""
    config = model.stored.config
    judged = all(one.model == model.version for one in trials or records)
    shown = [vars(trial) | {"recordings": ()} for trial in trials] or records
    return page(
        "report",
        recordings=list(zip(records, digests, strict=True)),
        trials=trials,
        detector=judged and config.detector and config.detector.calibration,
        speaker=judged and config.speaker and config.speaker.calibration,
        lines=json.dumps(shown[0] if len(shown) == 1 else shown, default=vars, indent=1).split(
            "\n"
        ),
    )
