"""Child processes and a folder of throwaway keys, none of which outlives the command."""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from kinscore.errors import KinscoreError
from kinscore_wire.program.heap import keep_freed_memory

# A fork shares the libraries that are already loaded, which saves a second and 100 MB a site. It is safe here
# because it comes before any thread, key or row exists. macOS's system libraries do not allow it.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
"""A terminal or a batch system sends these to the whole group, which would leave nobody to clean up."""
Program = Callable[[Connection], None]


@dataclass
class Child:
    name: str
    process: BaseProcess
    pipe: Connection

    def send(self, message: object) -> None:
        try:
            self.pipe.send(message)
        except OSError:
            raise self.died() from None

    def receive(self) -> Any:
        """Raises the error that the child reported."""
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            raise self.died() from None
        if isinstance(message, KinscoreError):
            raise message
        return message

    def died(self) -> KinscoreError:
        self.process.join(5)
        return KinscoreError(f"The process of {self.name} ended early, with status {self.process.exitcode}.")


@dataclass
class Nursery:
    folder: Path
    _lifeline: tuple[Connection, Connection] = field(default_factory=lambda: _CONTEXT.Pipe(duplex=False))
    children: list[Child] = field(default_factory=list)

    def start(self, name: str, program: Program) -> Child:
        ours, theirs = _CONTEXT.Pipe()
        process = _CONTEXT.Process(
            target=_live, args=(program, theirs, self._lifeline, self.folder), name=name
        )
        with _undisturbed():
            process.start()
            self.children.append(Child(name, process, ours))
        theirs.close()
        return self.children[-1]

    def check(self) -> None:
        for child in self.children:
            if not child.process.is_alive():
                child.receive()


@contextmanager
def nursery() -> Iterator[Nursery]:
    handlers = {number: signal.signal(number, _stop) for number in _STOPS}
    hook, sys.unraisablehook = sys.unraisablehook, _stop_again
    parent = Nursery(Path(tempfile.mkdtemp(prefix="kinscore-")))
    try:
        yield parent
    finally:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)
        for child in parent.children:
            child.process.kill()
        for child in parent.children:
            child.process.join()
        shutil.rmtree(parent.folder, ignore_errors=True)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        sys.unraisablehook = hook


class _Stop(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def _stop(number: int, _: object) -> None:
    # A second signal must not cut the clean-up short.
    for other in _STOPS:
        signal.signal(other, signal.SIG_IGN)
    raise _Stop(number)


def _stop_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that a signal handler raises inside a finaliser."""
    if isinstance(stop := dropped.exc_value, _Stop):
        signal.signal(stop.number, _stop)
        # Not at once, or the handler would run inside this hook.
        threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), stop.number)).start()
    else:
        sys.__unraisablehook__(dropped)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Python drops an exception that a signal handler raises during a fork."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)


def _live(program: Program, pipe: Connection, lifeline: tuple[Connection, Connection], folder: Path) -> None:
    # Ctrl-C reaches the whole process group, and the parent alone acts on it.
    for number in _STOPS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    lifeline[1].close()
    keep_freed_memory()

    def follow_parent() -> None:
        """The line closes when the parent dies, even by SIGKILL."""
        lifeline[0].poll(None)
        # Another child may write a file while the first pass runs.
        for _ in range(3):
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        program(pipe)
    except KinscoreError as error:
        pipe.send(error)
