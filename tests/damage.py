"""Seeded damage to files and settings, and the promise that every reader keeps on it."""

import copy
import faulthandler
import os
import random
from contextlib import contextmanager

from earwitness.errors import EarwitnessError

SCALE = int(os.environ.get("EARWITNESS_TEST_DAMAGE", "1"))  # raise it for a longer search
HANG_SECONDS = 300
SCRAPS = [
    *(bytes([byte]) for byte in b"\n\r\t ,;\"'{}[]=#-.01\0\xff\\/"),
    *(b"nan", b"1e999", b"1e308", b"9" * 25, b"null", b"spoof", b"target", b"label", b"score"),
    *(b"```\n", b"\\ud800", b"\\u0000", b"[" * 3000, "é\N{ARABIC-INDIC DIGIT ONE}".encode()),
]
VALUES = [None, True, 0, 1, -1, 3, 0.5, 1e300, float("nan"), "", "x", "all", "a\0b", "x" * 200]
VALUES += [[], [0], [-9], [[1]], ["x"], {}, {"x": 1}]


def seeds(count):
    return map(random.Random, range(count * SCALE))


def damaged(data, rng):
    """With a few bytes changed, added or lost, a stretch repeated, or the end cut off."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 0, 1, 1, 1, 4, 12, len(data)])
        again = data[rng.randrange(len(data) + 1) :][:20]
        scrap = rng.choice([b"", again, rng.randbytes(1), rng.randbytes(1), *rng.sample(SCRAPS, 4)])
        data = data[:start] + scrap + data[end:]
    return data


def altered(tree, rng):
    """A copy of nested tables and lists with one value replaced or lost, or one key misspelt."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    tree = copy.deepcopy(tree)
    node, key = rng.choice(list(places(tree)))
    if rng.random() < 0.8:
        node[key] = copy.deepcopy(rng.choice(VALUES))
    else:
        value = node.pop(key)
        if isinstance(node, dict) and rng.random() < 0.5:
            node[key + "x"] = value
    return tree


@contextmanager
def result_or_named_error(case, *names):
    """The error names one of `names`, if any are given. A hang ends the whole test run."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=2)
    try:
        yield
    except EarwitnessError as error:
        assert not names or any(name in str(error) for name in names), case
    except Exception as error:
        error.add_note(f"The input was {case!r}")
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()
