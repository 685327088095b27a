"""The log and the results, as the command line's two streams carry them."""

import errno
import logging
import sys
from contextlib import suppress

from earwitness.tables.text import printable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StderrLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def flush_results() -> None:
    """Left to Python's exit, a failure here would be shown as an ignored exception."""
    try:
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()
        if error.errno != errno.EPIPE:  # a reader such as `head` has all that it wants
            raise


def explain(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    # Every file of results names itself, in `files.naming`.
    where = "standard output or a temporary file"
    return f"{where}: {error.strerror}" if error.errno in NO_ROOM else str(error)
