"""`--asv-scores` and `--asv-key`, which `evaluate` and `compare` share."""

from pathlib import Path

from earwitness.errors import UsageError
from earwitness.evaluation.report import read_asv_rates
from earwitness.evaluation.tandem import AsvRates


def asv_rates(scores: Path | None, key: Path | None, subset: str | None) -> AsvRates | None:
    if key and not scores:
        raise UsageError("--asv-key needs --asv-scores")
    return read_asv_rates(scores, key, subset if key else None) if scores else None
