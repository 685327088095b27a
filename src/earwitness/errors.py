"""Named errors. Their messages are written for users, and name the file and the cause."""

import zlib
from zipfile import BadZipFile

# What JSON, ZIP and NumPy raise on a damaged file, and a value of the wrong type when it is used.
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError),
    *(BadZipFile, zlib.error),
)


class EarwitnessError(Exception):
    """Base of every error that bad input or a bad call can cause."""


class UsageError(EarwitnessError):
    """The call itself is wrong: an option, a setting or a missing extra."""


class AudioError(EarwitnessError):
    """A recording cannot be read."""


class TableError(EarwitnessError):
    """A manifest, key, trial list or score file cannot be read or does not fit another."""


class DataError(EarwitnessError):
    """The data were read, but are too few or unfit for the job."""


class ModelError(EarwitnessError):
    """A model or encoder cannot be found, downloaded or loaded."""
