import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from recordings import RATE, speech, write

from earwitness.inference.model import Model
from earwitness.models.folder import read_model
from earwitness.server.listening import Server

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))  # for `serving` and `load`


class Pausable(Model):
    """The shipped model. While `going` is clear, detections wait at its door."""

    def __init__(self, stored):
        super().__init__(stored, "cpu")
        self.going, self.calls = threading.Event(), []
        self.going.set()

    def detect_many(self, inputs, **options):
        self.calls.append(inputs)
        assert self.going.wait(120)
        return super().detect_many(inputs, **options)


@pytest.fixture(scope="session")
def model():
    return Pausable(read_model())


@pytest.fixture(autouse=True)
def fresh(model):
    model.calls.clear()
    yield
    model.going.set()


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture(scope="module")
def start(model, until):
    """Starts a server on loopback, in a thread, and gives a client of it that knows its `port`."""

    def started(model=model, **options):
        server = Server(model, 0, **options)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        stack.callback(thread.join, 120)
        stack.callback(setattr, server, "should_exit", True)
        until(lambda: server.started)
        client = httpx2.Client(base_url=server.url, timeout=120, trust_env=False)
        client.port = client.base_url.port
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield started


@pytest.fixture(scope="module")
def client(start):
    return start()


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Just enough speech for a score."""
    return write(tmp_path_factory.mktemp("clips") / "clip.wav", speech()[: 3 * RATE // 2])
