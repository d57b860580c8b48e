"""A site with no network: read the letters that came in a folder, and write the replies into it."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore.study.disclosures import SPENDING_MARK
from kinscore_site.joining import take_updates
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.site import Site
from kinscore_site.spending import recovery
from kinscore_site.study.answering import Answer, Answering
from kinscore_wire.joining import applying
from kinscore_wire.letters import folder as folders
from kinscore_wire.letters import letter as letters
from kinscore_wire.pki import identity
from kinscore_wire.pki.certificates import Holder, PrivateKey, Request, fingerprint, load_key
from kinscore_wire.program import files
from kinscore_wire.program.audit import Outflow
from kinscore_wire.v1.letters_pb2 import FromSite, Letter, ToSite
from kinscore_wire.v1.site_pb2 import Standing

TRIPS = "trips.json"


class Trips(BaseModel):
    """What a site remembers from one folder to the next. It is in no backup."""

    format: Literal[1] = 1
    read: int = 0
    written: int = 0
    place: str = ""
    nonce: str = ""
    """New for each place of the ledger, so that a restored site can tell a letter of after the restore."""
    rejoins: bool = False

    @classmethod
    def load(cls, folder: Path) -> Self:
        return files.read_json(folder / TRIPS, cls) if (folder / TRIPS).exists() else cls()

    def save(self, folder: Path) -> None:
        files.write_private(folder / TRIPS, self.model_dump_json().encode())


def ask_to_rejoin(site: Site) -> None:
    """The site stays withdrawn until a folder shows that the coordinator has heard this."""
    if not site.withdrawn:
        raise InputError(f"{site.name} has not withdrawn.")
    Trips.load(site.folder).model_copy(update={"rejoins": True, "nonce": secrets.token_hex(16)}).save(
        site.folder
    )


def seek_admission(home: Path, folder: Path) -> bool:
    """Install the credential if it has come, and say so. If not, write the request for it."""
    name, trips = Request.load(home / identity.REQUEST).name, Trips.load(home)
    path, key = folders.path_of(folder, name, "to-site"), load_key(home / identity.KEY, "")
    # A site that joins again may still find a letter for its former key, or its expired credential.
    if path.exists() and (letter := folders.read(path, "to-site")).address.key == fingerprint(
        key.public_key()
    ):
        # The authority's signature vouches for the credential, which then vouches for the letter.
        signed = _opened(path, letter, key).updates.credential
        if signed and identity.Credential.unverified(signed).holder.expires > datetime.now(UTC):
            applying.accept(home, signed)
            return True
    trips.written = folders.stamp(trips.written)
    trips.save(home)
    content = FromSite(written=trips.written, application=applying.application(home))
    _write(folder, name, *applying.invited_keys(home), content, None)
    return False


class Visit:
    """One run of `site exchange`."""

    def __init__(self, site: Site, folder: Path) -> None:
        self._site, self._folder, self._trips = site, folder, Trips.load(site.folder)
        self._answering = Answering(site, Catalogue(site.folder, site.name), by_folder=True)
        self._coordinator: Holder | None = None
        self.came: ToSite | None = None
        self.is_repeated = False
        if self._trips.place != site.ledger.place:
            self._trips.place, self._trips.nonce = site.ledger.place, secrets.token_hex(16)

    @property
    def rejoins(self) -> bool:
        return self._trips.rejoins

    def read(self) -> None:
        """Take the roster, a renewal and a schema, which need no standing."""
        site, trips = self._site, self._trips
        if not (path := folders.path_of(self._folder, site.name, "to-site")).exists():
            return
        letter = folders.read(path, "to-site")
        try:
            coordinator = letters.sender_of(letter, site.trust)
            letters.check_address(letter, "folder", reader=site.name)
        except (ProtocolError, RefusedError) as error:
            raise _not_ours(path, error) from None
        came = _opened(path, letter, site.identity.key)
        site.trust.adopt(came.roster)
        self._coordinator = site.peers.check(coordinator, "coordinator")
        if came.written < trips.read:
            raise InputError(
                f"{path} is older than the letters that this site has read already, and was not used. "
                "Bring the latest folder, or ask the operator to run `kinscore operator carry` again."
            )
        self.came, self.is_repeated, trips.read = came, came.written == trips.read, came.written
        trips.written = max(trips.written, came.read)
        trips.save(site.folder)
        take_updates(site, came.updates)

    def check_standing(self) -> None:
        """Raises unless the site may answer."""
        site, trips, came = self._site, self._trips, self.came
        fresh = came is not None and came.nonce == trips.nonce.encode()
        if came and trips.rejoins and fresh and not came.standing.withdrawn:
            site.mark_rejoined()
            trips.rejoins = False
            trips.save(site.folder)
        if came:
            # An old folder's word on a withdrawal, or on what has ended, may no longer be true.
            is_news = fresh and not self.is_repeated
            standing = Standing(mark=came.standing.mark, withdrawn=is_news and came.standing.withdrawn)
            # No mark confirms a restored site here: a folder that it paid for may still be on its way.
            recovery.check_standing(site, standing, fresh=False)
            if is_news:
                site.close_all_but(came.open_studies.studies)
        site.check_member()
        recovery.check_confirmed(site)

    def answers(self) -> list[Answer]:
        """Releases are made and paid for here, but nothing leaves."""
        made, size = list[Answer](), 0
        for request in self.came.requests if self.came else ():
            if size < folders.FULL:
                made.append(self._answering.answer(request))
                size += made[-1].letter.ByteSize()
        return made

    def note_invitations(self) -> None:
        """Enter the new studies in the ledger, for a person to decide on before they are answered."""
        for request in self.came.requests if self.came else ():
            if request.address.subject.startswith("invite"):
                self._answering.answer(request)

    def write(self, answers: list[Answer]) -> Path:
        site, trips = self._site, self._trips
        for answer in answers:
            answer.log(site)
        trips.written = folders.stamp(trips.written)
        trips.save(site.folder)
        content = FromSite(
            written=trips.written,
            nonce=trips.nonce.encode(),
            roster=site.trust.signed_roster,
            replies=(answer.letter for answer in answers),
            withdraws=site.withdrew_here and not trips.rejoins,
            rejoins=site.withdrawn and trips.rejoins,
            declined=site.stopped_studies(),
        )
        # This letter replaces any that is still on its way, and with it that one's marks.
        if self._coordinator and (mark := site.ledger.mark()).counter:
            content.mark.CopyFrom(mark.signed(site.identity))
            marked = SPENDING_MARK.messages[0], "coordinator", content.mark.SerializeToString()
            Outflow(site.audit).note(*marked, **mark.logged())
        return _write(
            self._folder, site.name, site.identity.holder, site.identity.key, content, self._coordinator
        )


def _opened(path: Path, letter: Letter, key: PrivateKey) -> ToSite:
    try:
        return letters.parse(ToSite, letters.unseal(letter, key))
    except ProtocolError as error:
        raise _not_ours(path, error) from None


def _not_ours(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} was not written for this site by its coordinator, and was not used. {error}")


def _write(
    folder: Path, name: str, sender: Holder, key: PrivateKey, content: FromSite, to: Holder | None
) -> Path:
    """A site that has no letter from the coordinator lacks its key, and has nothing to hide yet."""
    letter = letters.write(
        sender,
        key,
        "folder",
        content.SerializeToString(),
        study="",
        subject="from-site",
        reader=to.name if to else "",
        seal_to=to.key if to else None,
    )
    return folders.write(folder, name, "from-site", letter)
