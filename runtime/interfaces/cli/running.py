"""Running a verb: however it ends, the user gets at most one line about it and a true status."""

import asyncio
import io
import logging
import os
import sys
from argparse import Namespace
from importlib import import_module

from dreamfold.errors import DamagedLogError, DreamfoldError, InputError
from dreamfold.interfaces.cli.terminal import warn

OK, FAULTS_FOUND, BAD_INPUT, FAILED = range(4)
_BROKEN_PIPE = 141


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage(), record.levelname.lower())


def run(arguments: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding="utf-8" if arguments.json else None, errors="backslashreplace"
        )
    logger, handler = logging.getLogger("dreamfold"), _Warnings()
    logger.addHandler(handler)
    try:
        module, _, function = arguments.handler.partition(".")
        result = getattr(import_module(f"{__package__}.{module}"), function)(arguments)
        status: int | None = asyncio.run(result) if asyncio.iscoroutine(result) else result
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()
        return _BROKEN_PIPE
    except Exception as error:
        if os.environ.get("DREAMFOLD_TRACEBACK"):
            raise
        return _report(error)
    finally:
        logger.removeHandler(handler)
    return status or OK


def _report(error: Exception) -> int:
    if isinstance(error, DreamfoldError):
        warn(str(error), "error")
    elif isinstance(error, OSError):
        warn(f"{error.strerror or error}.", "error")
    else:
        # Its message could hold stored text.
        bug = f"{type(error).__name__}, which is a bug in Dreamfold"
        warn(f"{bug}. Set DREAMFOLD_TRACEBACK=1 to see where.", "error")
    if isinstance(error, InputError):
        return BAD_INPUT
    return FAULTS_FOUND if isinstance(error, DamagedLogError) else FAILED


def _drop_output() -> None:
    """Or Python would complain as it flushes standard output on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
