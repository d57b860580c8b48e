"""A site's letters to and from the other sites of one study. What leaves is an entry of `disclosures`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from kinscore.errors import KinscoreError, ProtocolError, RefusedError
from kinscore.study.disclosures import Disclosure
from kinscore_site.policy.peers import UnapprovedError
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.keys import StudyKey, key_from_wire, key_to_wire
from kinscore_wire.letters.letter import Kind
from kinscore_wire.pki.certificates import PublicKey, transcript
from kinscore_wire.v1.letters_pb2 import Letter, Request

COORDINATOR = "coordinator"


class BadLetterError(ProtocolError):
    """Another site's letter was not accepted. The coordinator asks its sender again."""

    def __init__(self, sender: str, reason: str) -> None:
        super().__init__(reason)
        self.sender = sender


class AwaitedError(RefusedError):
    """A site of the study has a new key, which a person here has yet to approve."""


class Reader(NamedTuple):
    name: str
    key: PublicKey


@dataclass(frozen=True)
class Leaving:
    entry: Disclosure
    to: str
    content: bytes
    """As its reader will see it."""
    sent: bytes
    """As the coordinator will."""


@contextmanager
def blaming(letter: Letter) -> Iterator[None]:
    """A key that this site has yet to approve is no fault of the letter's."""
    try:
        yield
    except UnapprovedError as error:
        raise AwaitedError(str(error)) from None
    except (ProtocolError, RefusedError) as error:
        raise BadLetterError(letter.address.sender, str(error)) from None


class Correspondence:
    def __init__(self, site: Site, terms: Terms, key: StudyKey) -> None:
        self.site, self.terms, self.key = site, terms, key
        self.leaving: list[Leaving] = []
        settings = terms.settings.model_dump_json(exclude={"effort"})
        agreed = transcript(
            terms.frame_study, terms.schema_digest, settings, terms.focus, terms.operator.fingerprint
        )
        # Every subject begins with this, so sites that were told different terms read nothing of each other.
        # The sites may change, so `tenure` binds them.
        self._agreed = hashlib.sha256(agreed).hexdigest()

    def tenure(self, request: Request) -> str:
        """Names the hub's basis and group key. Sites share it if they approved the same circle of keys."""
        if not {self.site.name} <= set(request.circle) <= set(self.terms.sites):
            raise RefusedError(
                "The hub would share its keys with a site that this site was not asked to approve."
            )
        peers = self.site.peers
        try:
            is_awaited = peers.await_approval(None, request.circle)
        except RefusedError as error:
            # Not for good: the request may be older than a revocation.
            raise KinscoreError(str(error)) from None
        if is_awaited:
            raise AwaitedError
        circle = peers.approved.digest_of(request.circle)
        # The basis would differ from that of the tenure's other products, and their cosines be wrong.
        if not request.tenure.endswith(circle[:16]):
            raise KinscoreError("The hub's tenure is for other sites or keys than this site has approved.")
        return hashlib.sha256(transcript(request.tenure, circle)).hexdigest()

    def card(self) -> Letter:
        return self._write("card", "", key_to_wire(self.key.public), "", None)

    def reader(self, card: Letter) -> Reader:
        with blaming(card):
            self._check(card, "card", "", reader="")
            return Reader(card.address.sender, key_from_wire(card.content))

    def write(self, kind: Kind, step: str, content: bytes, to: Reader, *entries: Disclosure) -> Letter:
        assert entries and all(entry.sealed for entry in entries)
        letter = self._write(kind, step, content, *to)
        if to.name != self.site.name:
            self.leaving += (Leaving(entry, to.name, content, letter.content) for entry in entries)
        return letter

    def tell(self, entry: Disclosure, content: bytes) -> bytes:
        """For a field of the reply, which the coordinator reads."""
        assert not entry.sealed
        self.leaving.append(Leaving(entry, COORDINATOR, content, content))
        return content

    def read(self, letter: Letter, kind: Kind, step: str, key: StudyKey | None = None, **due: str) -> bytes:
        """With the site's own key, unless the group's is given."""
        with blaming(letter):
            self._check(letter, kind, step, **due, **({} if key else {"reader": self.site.name}))
            return letters.unseal(letter, (key or self.key).private)

    def _write(self, kind: Kind, step: str, content: bytes, reader: str, key: PublicKey | None) -> Letter:
        me, address = self.site.identity, {"study": self.terms.study, "subject": f"{self._agreed} {step}"}
        return letters.write(me.holder, me.key, kind, content, **address, reader=reader, seal_to=key)

    def _check(self, letter: Letter, kind: Kind, step: str, **due: str) -> None:
        """A letter may be older than its sender's renewal, so the certificate's dates do not count."""
        sender = letters.sender_of(letter, self.site.trust)
        if sender.name not in self.terms.sites:
            raise RefusedError(f"{sender.name} is not a site of this study.")
        self.site.peers.check_key(sender, "site")
        letters.check_address(letter, kind, study=self.terms.study, subject=f"{self._agreed} {step}", **due)
