"""Real failures at a chosen write. Whatever is killed is a child that was started here."""

import multiprocessing
import os
import resource
import signal
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

ROOM_BYTES = 20
CHANGES = {"open", "os.mkdir", "os.rename", "os.rmdir", "os.remove", "os.chmod"}  # audit events
NAMERS = "earwitness.files", "earwitness.inference.journal", "earwitness.models.folder"

children = multiprocessing.get_context("forkserver")
children.set_forkserver_preload(["pytest", "torch._dynamo", "earwitness.studies.study"])


@contextmanager
def no_room_for(pattern, room_bytes=ROOM_BYTES):
    """While a file that matches `pattern` is written, the kernel lets no file grow past a size."""
    from earwitness.files import naming

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextmanager
    def limiting(target, partial=None):
        if target.match(pattern):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
        try:
            with naming(target, partial):
                yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with ExitStack() as stack:
        for module in reversed(NAMERS):
            stack.enter_context(mock.patch(f"{module}.naming", limiting))
        yield


def in_child(function, *arguments):
    """Its exit status, which is minus the signal that ended it."""
    child = children.Process(target=function, args=arguments, daemon=True)
    child.start()
    child.join(120)
    status = child.exitcode
    child.kill()
    return status


def die_while_writing(pattern, folder, command):
    """By default, the signal of the size limit ends a process on the spot, as SIGKILL does."""
    from released.record import run, tiny_hub

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.chdir(folder)
    with tiny_hub(Path(folder)), no_room_for(pattern):
        run(command)


def die_at_step(step, function, *arguments):
    """SIGKILL, just before `function` touches the file system for the `step`th time."""
    steps = count()

    def watch(event, _):
        if event in CHANGES and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    function(*arguments)
    os._exit(0)


def zero_tail(path, kept=0.98):
    """What a power cut or a broken copy leaves."""
    data = path.read_bytes()
    path.write_bytes(data[: int(kept * len(data))].ljust(len(data), b"\0"))
