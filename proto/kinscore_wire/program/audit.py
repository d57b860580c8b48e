"""The audit log: one JSON object a line, each holding the hash of the one before.

A file beside it holds the last entry's number and hash, so that a missing tail shows too. Whoever can write
both files can rewrite the whole chain; a head hash noted elsewhere rules that out.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kinscore.errors import KinscoreError

AUDIT_LOG, AUDIT_HEAD = "audit.jsonl", "audit.head"
_FORMAT = 1
_START = "0" * 64
_HEAD_BYTES = 96
Entry = dict[str, Any]


class BrokenChainError(KinscoreError):
    """The audit log was changed after it was written."""


def _hash(entry: Entry) -> str:
    content = {name: value for name, value in entry.items() if name != "hash"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _intact(line: bytes) -> Entry | None:
    try:
        entry: Entry = json.loads(line)
        whole = isinstance(entry["number"], int) and {"event", "time", "previous"} <= entry.keys()
        return entry if whole and entry["hash"] == _hash(entry) else None
    except (ValueError, KeyError, TypeError):
        return None


def _last_line(handle: int) -> tuple[bytes, int]:
    """The last whole line, and where it ends. What follows it was torn by a crash or a full disk."""
    size, span = os.fstat(handle).st_size, 2048
    while True:
        start = max(0, size - span)
        whole, newline, _ = os.pread(handle, size - start, start).rpartition(b"\n")
        if start == 0 or b"\n" in whole:
            return whole.rpartition(b"\n")[2], start + len(whole) + len(newline)
        span *= 4


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns


class AuditLog:
    """Safe to write from several threads and processes.

    An entry is on disk when `record` returns. The events in `unsynced` are only handed to the kernel: they
    outlast a crash, and a power cut once a later entry is synced.
    """

    def __init__(self, folder: Path, unsynced: Collection[str] = ()) -> None:
        self._unsynced = unsynced
        self.path = folder / AUDIT_LOG
        self.head_path = folder / AUDIT_HEAD
        self._written: tuple[object, int, str] = None, 0, _START
        """The file's state after our last entry, with that entry's number and hash."""

    def record(self, event: str, **details: Any) -> None:
        self.record_each(event, [details])

    def record_each(self, event: str, events: Sequence[Mapping[str, Any]]) -> None:
        """An entry for each of these details, for one wait on the disk."""
        if not events:
            return
        with self.held() as handle:
            status, (seen, number, previous) = os.fstat(handle), self._written
            end = status.st_size
            if seen != _state(status):
                line, end = _last_line(handle)
                number, previous = self._tip(line)
            time, content = datetime.now(UTC).isoformat(timespec="milliseconds"), b""
            for details in events:
                number += 1
                entry = {"format": _FORMAT, "number": number, "time": time, "event": event, **details}
                entry["previous"] = previous
                entry["hash"] = previous = _hash(entry)
                content += json.dumps(entry).encode() + b"\n"
            if status.st_size > end:
                os.ftruncate(handle, end)
            while content:
                written = os.pwrite(handle, content, end)
                content, end = content[written:], end + written
            if event not in self._unsynced:
                os.fsync(handle)
                self._write_head(number, previous)
            self._written = _state(os.fstat(handle)), number, previous

    def entries(self) -> Iterator[Entry]:
        """Yield each entry once it is verified, and raise `BrokenChainError` at the first fault."""
        for found in self.read():
            if isinstance(found, BrokenChainError):
                raise found
            yield found

    def legible(self) -> Iterator[Entry]:
        """Each entry that matches its own hash, whatever happened to those around it."""
        return (found for found in self.read() if not isinstance(found, BrokenChainError))

    def read(self) -> Iterator[Entry | BrokenChainError]:
        """Each entry that matches its own hash, and each fault in its place."""
        head_number, head_hash = self._head()
        number, previous, after_damage = 0, _START, False
        for place, line in enumerate(self._lines(), 1):
            entry = _intact(line)
            if entry is None:
                yield BrokenChainError(f"{self.path}, line {place}: an entry was changed, added or removed.")
                number, after_damage = number + 1, True
                continue
            follows = after_damage or (entry["number"], entry["previous"]) == (number + 1, previous)
            if not follows or (entry["number"] == head_number and entry["hash"] != head_hash):
                yield BrokenChainError(f"{self.path}, line {place}: an entry was changed, added or removed.")
            number, previous, after_damage = entry["number"], entry["hash"], False
            yield entry
        if number < head_number:
            yield BrokenChainError(f"{self.path} ends at entry {number}, but {head_number} were written.")

    @contextmanager
    def held(self) -> Iterator[int]:
        """Keep every writer waiting, and yield the log's file descriptor."""
        handle = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield handle
        finally:
            os.close(handle)

    def _lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def _tip(self, line: bytes) -> tuple[int, str]:
        """Where the chain goes on. If the log was cut, from the head, so that the gap stays visible."""
        try:
            last = json.loads(line)
            return max(self._head(), (int(last["number"]), str(last["hash"])), key=lambda tip: tip[0])
        except (ValueError, KeyError, TypeError):
            return self._head()

    def _head(self) -> tuple[int, str]:
        try:
            with self.head_path.open("rb", buffering=0) as file:
                number, digest = file.read(_HEAD_BYTES).decode().split()
            return int(number), digest
        except (FileNotFoundError, ValueError):
            return 0, _START

    def _write_head(self, number: int, digest: str) -> None:
        # Written in place at a fixed size: that needs no free space, and after a crash it can only lag.
        handle = os.open(self.head_path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.pwrite(handle, f"{number} {digest}".ljust(_HEAD_BYTES).encode(), 0)
        finally:
            os.close(handle)


@dataclass(frozen=True)
class Outgoing:
    """A message as the log describes it."""

    kind: str
    to: str
    payload: bytes
    sealed: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class _Run:
    """Messages of one kind to one recipient."""

    description: Entry
    messages: int = 0
    size: int = 0
    digest: Any = field(default_factory=hashlib.sha256)

    def add(self, payload: bytes) -> None:
        self.messages += 1
        self.size += len(payload)
        self.digest.update(payload)

    def entry(self) -> Entry:
        return self.description | {
            "messages": self.messages,
            "size": self.size,
            "digest": self.digest.hexdigest(),
        }


class Outflow:
    """Logs what leaves in one task.

    The first message of each kind to each recipient is logged before it is sent. Blind mode sends hundreds
    more of the same kinds, and those are logged together when the task ends, with one digest over them all.
    """

    def __init__(self, log: AuditLog, **details: Any) -> None:
        self._log, self._details = log, details
        self._runs: dict[tuple[str, str, bool], _Run] = {}

    def note(self, kind: str, to: str, payload: bytes, *, sealed: bool = False, **details: Any) -> None:
        self.note_each([Outgoing(kind, to, payload, sealed, details)])

    def note_each(self, messages: Iterable[Outgoing]) -> None:
        firsts = []
        for message in messages:
            key = message.kind, message.to, message.sealed
            if (run := self._runs.get(key)) is None:
                described = {"kind": message.kind, "to": message.to, "sealed": message.sealed}
                run = _Run({**self._details, **described, **message.details})
                self._runs[key] = _Run(run.description)
                firsts.append(run)
            run.add(message.payload)
        self._log.record_each("sent", [run.entry() for run in firsts])

    def close(self) -> None:
        runs, self._runs = self._runs, {}
        self._log.record_each("sent", [run.entry() for run in runs.values() if run.messages])
