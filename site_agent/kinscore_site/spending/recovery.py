"""Notice a ledger that has forgotten spending, and raise it to what really left the site."""

import json
from contextlib import closing, suppress
from functools import reduce
from pathlib import Path

from kinscore.errors import InputError
from kinscore_site.site import Site, system_user
from kinscore_site.spending.ledger import Ledger, OlderLedgerError
from kinscore_site.spending.ledger_file import LEDGER
from kinscore_site.spending.marks import Mark
from kinscore_site.study.releases import SUMMARY
from kinscore_wire.program.audit import AuditLog, BrokenChainError, Entry


def check_folder(site: Site) -> None:
    """For the agent's start. An approval that the ledger has lost is taken back from the audit log."""
    site.ledger.check_file()
    entries = _entries(site)
    _restore_approval(site, entries)
    _check_log(site, entries)


def warning(site: Site) -> str | None:
    """For a command that shows the ledger's figures."""
    try:
        _check_log(site, _entries(site))
    except OlderLedgerError as error:
        return str(error)
    return None


def check_mark(site: Site, held: Mark) -> None:
    """Against the mark that the coordinator holds."""
    if (lost := held.beyond(site.ledger.mark())) != Mark():
        # From here on the audit log knows, whatever the coordinator says next time.
        site.audit.record("older ledger found", **held.logged())
        raise _older(site, "the mark that this site left with the coordinator", lost)


def reconcile(site: Site, held: Mark) -> Mark:
    """Raise the ledger to the audit log and to the coordinator's mark. Returns what it had lost."""
    site.ledger.check_file()
    entries = _entries(site)
    _restore_approval(site, entries)
    known = _logged(site.ledger, entries).at_least(held)
    if known.beyond(site.ledger.mark()) != Mark():
        site.audit.record("ledger reconciled", by=system_user(), **known.logged())
    return site.ledger.raise_to(known)


def replace_missing_ledger(folder: Path) -> None:
    """The empty ledger is then older than the audit log, which must be whole to stand in for it."""
    if (folder / LEDGER).exists():
        return
    broken = (str(found) for found in AuditLog(folder).read() if isinstance(found, BrokenChainError))
    for fault in (*broken, *gaps_in_log(folder)):
        raise InputError(f"{folder / LEDGER} is missing, and the audit log cannot stand in for it. {fault}")
    AuditLog(folder).record("ledger replaced", by=system_user())
    Ledger.create(folder)


def gaps_in_log(folder: Path) -> list[str]:
    """What a site's log must hold and does not. An intact chain can still be a new or an older one."""
    # The ledger is read first, since a running agent writes the log first.
    audited, log = _audited_studies(folder), AuditLog(folder)
    events = {(entry["event"], entry.get("study")) for entry in log.legible()}
    gaps = [] if ("site created", None) in events else [f"{log.path} lacks the site's first entry."]
    lacking = sorted(study for study in audited if ("budget spent", study) not in events)
    return gaps + [f"{log.path} lacks the payment for {study}, which the ledger holds." for study in lacking]


def _audited_studies(folder: Path) -> set[str]:
    """A ledger that cannot be read must not keep anyone from the log."""
    with suppress(InputError, OSError), closing(Ledger(folder)) as ledger:
        return {entry.study for entry in ledger.entries() if entry.audited}
    return set()


def _check_log(site: Site, entries: list[Entry]) -> None:
    if (lost := _logged(site.ledger, entries).beyond(site.ledger.mark())) != Mark():
        raise _older(site, "its audit log", lost)


def _restore_approval(site: Site, entries: list[Entry]) -> None:
    approvals = [entry["approval"] for entry in entries if entry["event"] == "policy approved"]
    if approvals and approvals[-1] not in site.ledger.approvals():
        site.ledger.add_approval(approvals[-1])


def _entries(site: Site) -> list[Entry]:
    """Those of the audit log that bear on the ledger."""
    return [
        entry
        for entry in site.audit.legible()
        if entry["event"] in ("study asked", "budget spent", "policy approved")
        or entry.get("kind") in (SUMMARY, "column moments")
        or Mark.in_entry(entry) is not None
    ]


def _logged(ledger: Ledger, entries: list[Entry]) -> Mark:
    """The most that the log shows to have been spent."""
    marks = [mark for entry in entries if (mark := Mark.in_entry(entry))]
    return reduce(Mark.at_least, marks) if marks else _worked_out(ledger, entries)


def _worked_out(ledger: Ledger, entries: list[Entry]) -> Mark:
    """The first release logged no marks, so its entries are compared with the ledger study by study."""
    paid = {e["study"]: float(e["rho"]) for e in entries if e["event"] == "budget spent"}
    sample_rows = {
        e["study"]: json.loads(e["settings"])["rows"] for e in entries if e["event"] == "study asked"
    }
    summarised = {e["study"] for e in entries if e.get("kind") == SUMMARY}
    pairs = {(e["study"], e["to"]) for e in entries if e.get("kind") == "column moments"}
    unpaid = [study for study in paid if not ledger.steps(study)]
    unsummarised = [study for study in summarised if SUMMARY not in ledger.steps(study)]
    ours = ledger.mark()
    return Mark(
        counter=ours.counter + len(unpaid) + len(unsummarised),
        rho=ours.rho + sum(paid[study] for study in unpaid),
        # The log does not say which rows, so each lost sample counts as new and of full size.
        rows=ours.rows + sum(sample_rows.get(study, 0) for study in unsummarised),
        results=len(pairs) + len(summarised - {study for study, _ in pairs}),
    )


def describe_loss(lost: Mark) -> str:
    return (
        f"{lost.counter:,} releases or pairs, which cost rho {lost.rho:g}, "
        f"{lost.rows:,} rows and {lost.results:,} results"
    )


def _older(site: Site, witness: str, lost: Mark) -> OlderLedgerError:
    return OlderLedgerError(
        f"{site.folder / LEDGER} is older than {witness}, as after a restore or a copy. It has forgotten "
        f"{describe_loss(lost)}. Put the latest ledger back, or run `kinscore site reconcile`."
    )
