"""Print an audit log."""

from collections.abc import Sequence
from pathlib import Path

from kinscore_cli.output import say, show_json
from kinscore_wire.program.audit import AuditLog, BrokenChainError, Entry

_CHAIN = ("format", "number", "time", "event", "previous", "hash")


def show_audit(folder: Path, as_json: bool, gaps: Sequence[str] = ()) -> None:
    """Prints each entry that verifies, and then fails if any did not. `gaps` are faults found elsewhere."""
    log, entries, faults, last = AuditLog(folder), [], [], None
    for found in log.read():
        if isinstance(found, BrokenChainError):
            faults.append(str(found))
            if not as_json:
                say(f"FAULT  {found}")
            continue
        last = found
        if as_json:
            entries.append(found)
        else:
            say(_line(found))
    if last and not log.head_path.exists():
        faults.append(f"{log.head_path} is missing, so the log's end may be missing too.")
    faults += gaps
    if as_json:
        show_json(entries=entries, faults=faults)
    if faults:
        raise BrokenChainError("\n".join(faults))
    if not as_json:
        say(
            f"The chain of {last['number']} entries is intact. Its head is {last['hash']}."
            if last
            else "No entries."
        )


def _line(entry: Entry) -> str:
    details = (
        f"{name}={', '.join(value) if isinstance(value, list | dict) else value}"
        for name, value in entry.items()
        if name not in _CHAIN
    )
    return f"{entry['number']:>5}  {entry['time']}  {entry['event']}  {'  '.join(details)}"
