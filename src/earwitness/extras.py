"""Imports that the base install does not provide."""

from collections.abc import Iterator
from contextlib import contextmanager

from earwitness.errors import UsageError


@contextmanager
def needing(extra: str, subject: object) -> Iterator[None]:
    """A package that is missing inside this block becomes an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{subject}: needs the {extra} extra ({error}); in a clone, pip install '.[{extra}]'"
        ) from None
