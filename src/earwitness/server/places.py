"""A fixed number of places, of which no one client gets all."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

RETRY = {"Retry-After": "1"}


class Places:
    """For the event loop's thread. A client is an address."""

    def __init__(self, what: str, count: int, share: float) -> None:
        self._what, self._count, self._each = what, count, max(1, int(share * count))
        self._held: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._held.total()

    @contextmanager
    def taken_by(self, connection: HTTPConnection) -> Iterator[None]:
        client = connection.client.host if connection.client else ""
        if len(self) >= self._count:
            raise HTTPException(503, f"{self._what} is full; try again shortly", RETRY)
        if self._held[client] >= self._each:
            raise HTTPException(429, f"you hold your share of {self._what}; wait for it", RETRY)
        self._held[client] += 1
        try:
            yield
        finally:
            self._held -= Counter([client])
