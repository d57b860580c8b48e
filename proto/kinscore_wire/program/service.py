"""What the agent and the coordinator share as long-running programs: logs, a lock, and a clean stop."""

import asyncio
import fcntl
import json
import logging
import os
import signal
import tempfile
from collections.abc import Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kinscore.errors import InputError
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.program.heap import keep_freed_memory

_log = logging.getLogger(__name__)
_STANDARD = {*vars(logging.makeLogRecord({})), "message"}
_PROBE_BYTES = 64 << 10
"""Random ones, which no file system can compress away or keep in the inode."""


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    """One JSON object a line, on stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.getLogger("alembic").setLevel(logging.WARNING)


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """The lock ends with the process."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        yield


def sole_user(folder: Path) -> AbstractContextManager[None]:
    """Keep a second copy of the program away from this folder."""
    return locked(folder / "running.lock", f"Another kinscore program is already running in {folder}.")


def check_disk(folder: Path) -> None:
    """Raise the `OSError` that a write to this folder would meet, such as a full disk."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None


def warn_of_expiry(holder: Holder) -> None:
    if warning := holder.expiry_warning():
        _log.warning("certificate expiry", extra={"cause": warning})


def run_until_stopped(program: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and SIGINT cancel the program, which then cleans up."""

    async def supervise() -> None:
        task = asyncio.ensure_future(program)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task
        _log.info("stopped")

    keep_freed_memory()
    asyncio.run(supervise())
