"""What `site exchange` prints and asks."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kinscore.errors import KinscoreError, ProtocolError
from kinscore.study import disclosures
from kinscore.study.disclosures import SPENDING_MARK, Disclosure
from kinscore.text import listing
from kinscore_cli.joining.offering import decide_schema
from kinscore_cli.output import remark, say
from kinscore_cli.site_views import Confirm, decide_studies
from kinscore_site.by_folder import Visit, seek_admission
from kinscore_site.config import SiteConfig
from kinscore_site.site import Site, WithdrawnError
from kinscore_site.spending import recovery
from kinscore_site.spending.ledger import Amounts, OlderLedgerError
from kinscore_site.study.answering import Answer
from kinscore_site.study.correspondence import Leaving
from kinscore_wire.codec import unpack
from kinscore_wire.joining import applying
from kinscore_wire.letters.folder import path_of
from kinscore_wire.program.service import sole_user

_CARRY = "The operator delivers it with `kinscore operator carry`."


def exchange_letters(home: Path, folder: Path, numbers: bool, confirm: Confirm) -> None:
    SiteConfig.load(home)
    folder.mkdir(exist_ok=True)
    with sole_user(home):
        if applying.is_waiting(home):
            if not seek_admission(home, folder):
                say(f"Wrote the request to join into {folder}. {_CARRY}")
                say("The answer comes with a folder that is carried after `kinscore federation admit`.")
                return
            say("The authority has admitted this site.")
        site = Site(home)
        visit = Visit(site, folder)
        try:
            recovery.check_folder(site)
            site.check_approval()
            visit.read()
        except KinscoreError:
            # Nothing may stand in the way of a withdrawal.
            if visit.rejoins or not site.withdrawn:
                raise
        remark(site.identity.holder.expiry_warning())
        if _may_answer(site, visit, folder):
            _answer(site, visit, numbers, confirm)


def _may_answer(site: Site, visit: Visit, folder: Path) -> bool:
    try:
        visit.check_standing()
    except WithdrawnError:
        wish = "asks to rejoin" if visit.rejoins else "has withdrawn"
        say(f"Wrote {visit.write([])}, which says that {site.name} {wish}. {_CARRY}")
        return False
    except OlderLedgerError as error:
        raise OlderLedgerError(
            f"{error}\nCount every folder that this site has written, also one that was lost or is still on "
            "its way. No letter was answered."
        ) from None
    if visit.came is None:
        # An earlier letter that still waits for its carrier holds replies. Only a decline replaces it.
        path = path_of(folder, site.name, "from-site")
        say(f"No letters for {site.name} are in {folder}.")
        is_current = path.exists() and not site.stopped_studies()
        say(f"{path if is_current else visit.write([])} asks for them. {_CARRY}")
    return visit.came is not None


def _answer(site: Site, visit: Visit, numbers: bool, confirm: Confirm) -> None:
    if visit.is_repeated:
        say("These letters were read before. They get the same replies, and nothing is paid twice.")
    visit.note_invitations()
    if site.schemas.waiting(site.config):
        decide_schema(site, None, False, confirm)
        visit.note_invitations()
    if any(entry.state == "pending" for entry in site.ledger.entries()):
        decide_studies(site, None, False, confirm)
    spent, answers = site.ledger.mark(), visit.answers()
    for study in dict.fromkeys(answer.study for answer in answers):
        _describe(site, study, [answer for answer in answers if answer.study == study], numbers)
    if not answers:
        say("Nothing is due.")
    paid = site.ledger.mark().beyond(spent)
    if cost := str(Amounts(paid.rho, paid.rows, paid.results)):
        say(f"The ledger has counted {cost} for these, whether they leave now or later.")
    if any(answer.leaving or answer.reply.HasField("failure") for answer in answers):
        if not numbers:
            say("--numbers shows the noised numbers. They are the same each time.")
        if not confirm("Write these letters into the folder?"):
            raise KinscoreError("Nothing was written. Run this again when they may leave.")
    say(f"Wrote {visit.write(answers)}. {_CARRY}")


def _describe(site: Site, study: str, answers: Sequence[Answer], numbers: bool) -> None:
    say(f"Study {study}:")
    for line in dict.fromkeys(filter(None, map(_outcome, answers))):
        say(f"  {line}")
    leaving = defaultdict[Disclosure, list[Leaving]](list)
    for each in (each for answer in answers for each in answer.leaving):
        leaving[each.entry].append(each)
    shown = set[bytes]()
    for entry, letters in leaving.items():
        readers = listing(
            list(dict.fromkeys("the coordinator" if not entry.sealed else each.to for each in letters)), 5
        )
        say(f"  Would leave, for {readers} ({entry.protection}): {entry.what}.")
        if numbers and entry.protection != "masked":
            for content in dict.fromkeys(each.content for each in letters if each.content not in shown):
                shown.add(content)
                _show_numbers(entry, content)
    if disclosures.SUMMARY in leaving:
        settings = site.terms(site.entry(study)).settings
        for entry in disclosures.leaving([settings.mode], [settings.sample]):
            if not entry.messages and (entry.sample or entry is disclosures.FORECAST):
                say(f"  In these, or worked out from them ({entry.protection}): {entry.what}.")


def _outcome(answer: Answer) -> str:
    reply = answer.reply
    if reply.HasField("failure"):
        return f"{'Refused' if reply.failure.refused else 'Failed'}: {reply.failure.reason}"
    if reply.lost_key:
        return "This site has a new key for it. Its letters come again with the next folder."
    if reply.awaits_approval:
        return "It waits for approval here: `kinscore site approve`."
    if answer.step == "invite":
        return "Accepted its terms."
    return f"Its result has come: `kinscore site result {answer.study}`." * (answer.step == "deliver")


def _show_numbers(entry: Disclosure, content: bytes) -> None:
    if entry.mode == "masked":
        say("    It travels as two random halves, of which this is one.")
        return
    try:
        arrays = unpack(content)
    except ProtocolError:
        if entry is not SPENDING_MARK:
            say(f"    {content.decode(errors='replace')}")
        return
    for name, array in arrays.items():
        text = np.array2string(array, precision=4, threshold=sys.maxsize, max_line_width=100)
        say(f"    {name}:")
        for line in text.splitlines():
            say(f"      {line}")
