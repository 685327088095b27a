"""Where work runs: in this process, or as tasks on a Ray cluster with shared storage."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from earwitness.errors import EarwitnessError, UsageError
from earwitness.extras import needing
from earwitness.hardware import device_name

log = logging.getLogger("earwitness")
Result = TypeVar("Result")
CONNECT_SECONDS = 10
RETRIES = 5  # of a task whose worker or node died


class Workers(Protocol):
    slots: int
    """How many tasks run at once."""

    def share(self, value: Any) -> Any:
        """A stand-in for a large argument of many tasks, which is then sent only once."""

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Call `work(device, *arguments)`."""


class ThisProcess:
    """Does each task as it is submitted, on all cores."""

    slots = 1

    def __init__(self, device: str) -> None:
        self.device = device_name(device)

    def share(self, value: Any) -> Any:
        return value

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(work(self.device, *arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Cluster:
    """A task takes one GPU, or one core if the cluster has no GPU or `device` is cpu."""

    def __init__(self, ray: Any, device: str) -> None:
        resources = ray.cluster_resources()
        on_gpus = device == "cuda" or (device == "auto" and "GPU" in resources)
        kind = "GPU" if on_gpus else "CPU"
        self.slots, self._device = int(resources.get(kind, 0)), "cuda" if on_gpus else "cpu"
        if not self.slots:
            raise UsageError(f"--ray: the cluster has no {kind}")
        # Without max_calls, Ray starts a process for each GPU task, which would reload the model.
        options: dict[str, Any] = {"num_gpus": int(on_gpus), "max_retries": RETRIES, "max_calls": 0}
        self._task, self._put = ray.remote(**options)(_on_a_worker), ray.put
        log.info("Running on %d %ss of the cluster", self.slots, kind)

    def share(self, value: Any) -> Any:
        return self._put(value)

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()

        def finish(task: Future[Result]) -> None:
            if not (error := task.exception()):
                return future.set_result(task.result())
            cause = getattr(error, "cause", error)  # Ray wraps what a task raises
            if not isinstance(cause, EarwitnessError | OSError):
                cause = EarwitnessError(f"a Ray task failed: {type(cause).__name__}: {cause}")
            future.set_exception(cause)

        task = self._task.remote(work, self._device, Path.cwd(), *arguments)
        task.future().add_done_callback(finish)
        return future


def _on_a_worker(work: Callable[..., Result], device: str, folder: Path, *arguments: Any) -> Result:
    with suppress(OSError):  # absolute paths still work from a folder that is not shared
        os.chdir(folder)
    return work(device, *arguments)


@contextmanager
def open_workers(address: str | None, device: str = "auto") -> Iterator[Workers]:
    """This process, or the Ray cluster at `address`. A connection that is open already is used."""
    if address is None:
        yield ThisProcess(device)
        return
    if device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"device {device!r}: Ray assigns the GPUs, so expected auto, cpu or cuda")
    with needing("ray", "--ray"):
        import ray
    if ray.is_initialized():
        yield Cluster(ray, device)
        return
    try:
        if address != "auto":  # Ray itself would retry a wrong address for many minutes
            host, _, port = address.rpartition(":")
            if not host or not port.isdecimal():
                raise ValueError("expected HOST:PORT, or auto")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise UsageError(f"--ray {address}: cannot join a cluster there: {error}") from None
    try:
        yield Cluster(ray, device)
    finally:
        ray.shutdown()
