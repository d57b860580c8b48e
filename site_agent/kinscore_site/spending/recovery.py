"""Notice a folder that is not the site's latest, and bring back what it has forgotten."""

import json
from contextlib import closing, suppress
from functools import reduce
from pathlib import Path

from kinscore.errors import InputError
from kinscore_site.site import Site, system_user
from kinscore_site.spending.ledger import Amounts, Ledger, OlderLedgerError
from kinscore_site.spending.ledger_file import LEDGER
from kinscore_site.spending.marks import Mark
from kinscore_site.study.releases import SUMMARY
from kinscore_wire.program.audit import AuditLog, BrokenChainError, Entry
from kinscore_wire.v1.site_pb2 import Standing

_STATE_THE_TOTAL = (
    "Look up the site's lifetime total, in the last `kinscore site status` that you noted or with the "
    "operators, and state it: `kinscore site reconcile --spent RHO`, with --rows and --results if the site "
    "has taken part with real rows."
)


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
    if not site.ledger.is_confirmed:
        return (
            f"{_why_unconfirmed(site)} It may have spent more than is shown, and spends nothing until "
            "that is settled. The agent asks the coordinator when it connects, as does `site reconcile`."
        )
    return None


def check_standing(site: Site, standing: Standing, *, fresh: bool) -> None:
    """Before any task. One that is not `fresh` can show a loss, but cannot show that there is none."""
    _restore_withdrawal(site, standing)
    site.check_member()
    held = Mark.verified(standing.mark, site.identity)
    if held and (lost := held.beyond(site.ledger.mark())) != Mark():
        # From here on the audit log knows, whatever the coordinator says next time.
        site.audit.record("older ledger found", **held.logged())
        raise _older(site, "the mark that this site left with the coordinator", lost)
    if not site.ledger.is_confirmed and fresh and _vouches(site, held):
        _confirm(site, "the coordinator's mark")
    check_confirmed(site)


def check_confirmed(site: Site) -> None:
    if not site.ledger.is_confirmed:
        raise OlderLedgerError(
            f"{_why_unconfirmed(site)} No mark from the coordinator confirms its total, so it spends "
            f"nothing. {_STATE_THE_TOTAL}"
        )


def reconcile(site: Site, standing: Standing | None, stated: Amounts | None = None) -> Mark:
    """Raise the ledger to the audit log, the coordinator's mark and a person's word, where given.

    Returns what it had lost. Either of the last two confirms its total.
    """
    site.ledger.check_file()
    entries, held, vouched = _entries(site), None, False
    _restore_approval(site, entries)
    if standing:
        _restore_withdrawal(site, standing)
        held = Mark.verified(standing.mark, site.identity)
        vouched = _vouches(site, held)
    known = _logged(site.ledger, entries).at_least(held or Mark())
    if stated:
        known = known.at_least(Mark(0, stated.rho, stated.rows, stated.results))
    if known.beyond(site.ledger.mark()) != Mark():
        site.audit.record("ledger reconciled", by=system_user(), **known.logged())
    # A person knows the totals, and not how far each study had come. Nor does a ledger that seems to be in
    # its place, if the whole machine was rolled back.
    by_word_alone = stated is not None and not vouched
    lost = site.ledger.raise_to(known, complete=not by_word_alone)
    if by_word_alone or (vouched and not site.ledger.is_confirmed):
        _confirm(site, system_user() if by_word_alone else "the coordinator's mark")
    return lost


def _vouches(site: Site, held: Mark | None) -> bool:
    """A coordinator that knows less than the ledger may have lost marks itself."""
    if held is None:
        return site.ledger.mark() == Mark() and not site.had_another_key
    return site.ledger.mark().beyond(held) == Mark()


def _confirm(site: Site, by: str) -> None:
    site.audit.record("total confirmed", by=by, **site.ledger.mark().logged())
    # Since the backup, a person may have stopped a study that this ledger holds as approved.
    decisions = ("study declined", "study approved")
    last = {each["study"]: each["event"] for each in site.audit.legible() if each["event"] in decisions}
    for entry in site.ledger.entries():
        if entry.state != "approved" or site.ledger.kept(entry.study, "result", ""):
            continue
        if last.get(entry.study) == "study declined":
            site.ledger.decide(entry, "declined")
            site.note_stop(entry.study)
        elif site.config.policy.approval == "manual":
            site.ledger.decide(entry, "pending")
    site.ledger.confirm()


def _restore_withdrawal(site: Site, standing: Standing) -> None:
    if standing.withdrawn and not site.withdrawn:
        site.mark_withdrawn(by="an earlier folder, as the coordinator remembers")


def _why_unconfirmed(site: Site) -> str:
    if site.had_another_key and site.ledger.mark() == Mark():
        return f"{site.name} took part under another key before, and its lifetime budget is the same one."
    return f"{site.folder.absolute()} was restored, copied or moved."


def replace_missing_ledger(folder: Path) -> None:
    """The empty ledger is then older than the audit log, which must be whole to stand in for it."""
    if (folder / LEDGER).exists():
        return
    broken = (str(found) for found in AuditLog(folder).read() if isinstance(found, BrokenChainError))
    for fault in (*broken, *gaps_in_log(folder)):
        raise InputError(f"{folder / LEDGER} is missing, and the audit log cannot stand in for it. {fault}")
    AuditLog(folder).record("ledger replaced", by=system_user())
    Ledger.create(folder)
    with closing(Ledger(folder)) as ledger:
        ledger.doubt()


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
    """A log that holds no marks is compared with the ledger study by study."""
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
    return str(Amounts(lost.rho, lost.rows, lost.results)) or "releases of a study that it had paid for"


def _older(site: Site, witness: str, lost: Mark) -> OlderLedgerError:
    return OlderLedgerError(
        f"{site.folder / LEDGER} is older than {witness}, as after a restore or a loss. It has forgotten "
        f"{describe_loss(lost)}. If the latest ledger still exists, put it back. "
        "If not, run `kinscore site reconcile`."
    )
