"""Runs a study's tasks in an order that their needs allow. Ray, if used, places them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import Any

import torch

from earwitness.errors import EarwitnessError
from earwitness.workers import Workers

log = logging.getLogger("earwitness")


@dataclass(frozen=True, eq=False)
class Chore:
    name: str
    work: Callable[[torch.device, Any], None]
    """Gets a device and the study's shared data, and leaves its results on disk."""
    needs: list["Chore"] = field(default_factory=list)
    """If one of these fails, so does this."""
    after: Sequence["Chore"] = ()
    """These only go first."""


def run_tasks(tasks: Sequence[Chore], shared: Any, workers: Workers) -> dict[Chore, str]:
    """Why each task that failed did so. Of those that are ready, the first listed goes first."""
    rank = {task: number for number, task in enumerate(tasks)}
    graph = TopologicalSorter({task: [*task.needs, *task.after] for task in tasks})
    graph.prepare()
    shared, ended = workers.share(shared), 0
    ready: list[int] = []
    running: dict[Future[None], Chore] = {}
    failures: dict[Chore, str] = {}
    # A cluster gets a queue, so that nodes which join it later have work.
    most = 1 if workers.slots == 1 else 4 * workers.slots
    while graph.is_active():
        for task in graph.get_ready():
            heappush(ready, rank[task])
        while ready and len(running) < most:
            task = tasks[heappop(ready)]
            if causes := [failures[need] for need in task.needs if need in failures]:
                future: Future[None] = Future()
                future.set_exception(EarwitnessError(causes[0]))
            else:
                with _without_epoch_lines():
                    future = workers.submit(_on_device, task.work, shared)
            running[future] = task
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            task, ended = running.pop(future), ended + 1
            if error := future.exception():
                failures[task] = explain(error)
                log.error("[%d/%d] %s failed: %s", ended, len(tasks), task.name, failures[task])
            else:
                log.info("[%d/%d] %s", ended, len(tasks), task.name)
            graph.done(task)
    return failures


def _on_device(device: str, work: Callable[[torch.device, Any], None], shared: Any) -> None:
    work(torch.device(device), shared)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, EarwitnessError) else f"{type(error).__name__}: {error}"


@contextmanager
def _without_epoch_lines() -> Iterator[None]:
    """Each cell keeps its own log; thousands of them would bury the study's."""

    def wanted(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or record.module != "run"

    log.addFilter(wanted)
    try:
        yield
    finally:
        log.removeFilter(wanted)
