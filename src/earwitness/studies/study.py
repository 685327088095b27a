"""From a spec to a folder of results. Run again, a study does only what is new."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from earwitness.errors import UsageError
from earwitness.files import not_ours
from earwitness.studies.estimates import Estimate, estimate
from earwitness.studies.grid import GridStudy
from earwitness.studies.grid_report import GridReport
from earwitness.studies.page import REPORT_FILE, Caution, Part, write_report
from earwitness.studies.runner import run_tasks
from earwitness.studies.spec import GridSpec, TransferSpec
from earwitness.studies.transfer import TransferStudy
from earwitness.studies.transfer_report import TransferReport
from earwitness.tables import write_csv
from earwitness.tables.rendering import Grid
from earwitness.workers import Workers, open_workers

RESULTS_FILE = "results.csv"
WRITTEN = (RESULTS_FILE, REPORT_FILE, "tables.md", "tables.tex", "figures")
WRITTEN_FOR_TRANSFER = ("matrix.csv", "design.csv", "trials.csv")
NOT_SHARED = "its results are not in the output folder; is that on storage that all nodes share?"


@dataclass(frozen=True)
class Plan:
    cells: list[tuple[str, str]]
    """Each one's name, and whether it is new, kept or failed."""
    estimate: Estimate

    def grid(self) -> Grid:
        found, states = self.estimate, Counter(state for _, state in self.cells)
        seconds = (found.encoding_seconds + found.cell_seconds) / found.slots
        notes = [
            f"Cells: {', '.join(f'{count} {state}' for state, count in states.items())}.",
            f"Disk: about {_size(found.feature_bytes)} of new features in the cache, and "
            f"{_size(found.result_bytes)} of results.",
            f"Estimated time: about {_duration(seconds)} on {found.slots} "
            f"worker{'s' * (found.slots > 1)}, of which shared encoding is "
            f"{_duration(found.encoding_seconds / found.slots)}. Downloads are not counted.",
        ]
        return Grid("Dry run", ["cell", "state"], self.cells, notes, text_columns=2)


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    """Those of `results.csv`."""
    failures: Mapping[str, str]
    """Why each failed cell did, by its name."""
    summary: list[Part]
    """The first section of the report."""
    report: Path


def plan_study(
    spec: GridSpec | TransferSpec,
    output: str | Path,
    *,
    device: str = "auto",
    ray: str | None = None,
    overwrite: bool = False,
) -> Plan:
    """What `run_study` would do, and at what cost. Writes nothing."""
    with open_workers(ray, device) as workers:
        study = _study(spec, Path(output), workers, overwrite)
        return Plan(list(study.states()), estimate(study.loads(), study.data.viewers, workers))


def run_study(
    spec: GridSpec | TransferSpec,
    output: str | Path,
    *,
    device: str = "auto",
    ray: str | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Run the cells that `output` lacks, here or on the Ray cluster at `ray`, and report on all."""
    output = Path(output)
    with open_workers(ray, device) as workers:
        study = _study(spec, output, workers, overwrite)
        (output / "cells").mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(output / "cells/.lock").acquire(timeout=0)
        except Timeout:
            raise UsageError(f"{output}: another study is running in this folder") from None
        with lock:
            tasks = study.tasks()
            failed = run_tasks(list(tasks), study.data, workers)
            causes = {path: NOT_SHARED for paths in tasks.values() for path in paths}
            for task in filter(failed.__contains__, reversed(tasks)):  # a cell's first failure
                causes |= dict.fromkeys(tasks[task], failed[task])
            return _report(study, causes)


def _study(
    spec: GridSpec | TransferSpec, output: Path, workers: Workers, overwrite: bool
) -> GridStudy | TransferStudy:
    if not spec.train:
        raise UsageError(f"{spec.title}: needs training data (--train)")
    if output.is_file():
        raise UsageError(f"{output}: is a file; a study writes a folder")
    inputs = {path.resolve() for path in (*spec.train, *spec.test, *filter(None, [spec.dev]))}
    for path in (output / name for name in (*WRITTEN, *WRITTEN_FOR_TRANSFER)):
        if path.resolve() in inputs:
            raise UsageError(f"{path}: a study would overwrite this; choose another folder")
        if path.exists() and not overwrite and not (output / "cells").is_dir():
            raise not_ours(path)
    if isinstance(spec, GridSpec):
        return GridStudy(spec, output.absolute(), workers)
    return TransferStudy(spec, output.absolute(), workers)


def _report(study: GridStudy | TransferStudy, causes: Mapping[Path, str]) -> Outcome:
    """`causes` says, for each folder that was to be filled, why it may not have been."""
    failures = dict(study.failures(causes))
    report = (
        GridReport(study, failures)
        if isinstance(study, GridStudy)
        else TransferReport(study, failures)
    )
    rows = list(report.rows())
    write_csv(study.output / RESULTS_FILE, rows[0], (row.values() for row in rows))
    sections = report.sections()
    summary = next(iter(sections.values()), [])
    if isinstance(study, GridStudy) and study.spec.published:
        sections["Published figures"] = [_quoted(study.spec.published)]
    if failures:
        caution = Caution(f"{len(failures)} cells failed, and are in no table or figure below.")
        table = Grid("Failed cells", ["cell", "cause"], [*failures.items()], text_columns=2)
        sections = {"Failures": [caution, table], **sections}
    write_report(study.output, study.spec.title, sections)
    return Outcome(rows, failures, summary, study.output / REPORT_FILE)


def _quoted(published: Mapping[str, Mapping[str, float]]) -> Grid:
    tests = list(dict.fromkeys(test for own in published.values() for test in own))
    rows = [
        [system, *(f"{own[test]:.2f}" if test in own else "" for test in tests)]
        for system, own in published.items()
    ]
    return Grid("EER %, as the paper gives it", ["system", *tests], rows, ["Not measured here."])


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _duration(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"
