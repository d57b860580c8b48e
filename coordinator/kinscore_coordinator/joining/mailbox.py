"""What the coordinator holds for the authority and for members until they call. None of it is secret."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.pki import identity
from kinscore_wire.pki.certificates import Holder, Request, fingerprint
from kinscore_wire.pki.identity import Credential, Identity
from kinscore_wire.pki.signed import PublishedSchema
from kinscore_wire.program import files
from kinscore_wire.v1.enrolment_pb2 import Answer, Application, Updates
from kinscore_wire.v1.study_pb2 import Terms

MAILBOX = "mailbox"
MOST_APPLICATION_BYTES, MOST_APPLICATIONS = 4096, 4
"""The second is for each invitation."""
_log = logging.getLogger(__name__)


class _Held(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    application: bytes
    invitation: str
    refusal: str | None = None
    """None until the authority has answered, and empty if it admitted the applicant."""


class _Index(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    applications: list[_Held] = []
    certificates: dict[str, bytes] = {}
    """By fingerprint."""


def _encoded(application: Application) -> bytes:
    return application.SerializeToString(deterministic=True)


@lru_cache(maxsize=256)
def _narrows_to(signed: bytes, digest: str, label: str, drop: tuple[str, ...]) -> bool:
    try:
        return PublishedSchema.unverified(signed).parsed().narrowed(label, drop).digest() == digest
    except InputError:
        return False


class Mailbox:
    """`me` is the coordinator's own identity, under the newest credential that has arrived for it."""

    def __init__(self, folder: Path, me: Identity) -> None:
        self.me, self._trust = me, me.trust
        self._home, self._folder = folder, folder / MAILBOX
        self._folder.mkdir(mode=0o700, exist_ok=True)
        index = self._folder / "index.json"
        hint = f"Delete {self._folder}, and run `kinscore federation publish`."
        try:
            self._index = files.read_json(index, _Index) if index.exists() else _Index()
        except InputError as error:
            raise InputError(f"{error} {hint}") from None
        self._documents = {path.stem: path.read_bytes() for path in self._folder.glob("*.signed")}

    def apply(self, invited: Holder, application: Application) -> bytes:
        """Hold a request for the authority, and return the applicant's credential once there is one."""
        application.DiscardUnknownFields()
        if application.ByteSize() > MOST_APPLICATION_BYTES or application.invitation != invited.fingerprint:
            raise RefusedError("The request is too large, or names another invitation.")
        try:
            request = Request.parse(application.request)
        except ValueError:
            raise RefusedError("The request is malformed.") from None
        key, content = fingerprint(request.key), _encoded(application)
        own = [held for held in self._index.applications if held.invitation == application.invitation]
        held = next((held for held in own if held.application == content), None)
        if held is None:
            if len(own) >= MOST_APPLICATIONS:
                raise RefusedError("Its invitation has been used too often. It needs a new invitation.")
            held = _Held(application=content, invitation=application.invitation)
            self._save(applications=[*self._index.applications, held])
            _log.info("request to join", extra={"member": invited.name, "key": key[:16]})
        if held.refusal:
            raise RefusedError(held.refusal)
        member = self._trust.roster.find(invited.name)
        if member and member.key != key:
            # Said at once and held all the same, so that both the applicant and the authority learn of it.
            raise RefusedError(
                f"{invited.name} is on the roster with the key {member.key[:16]}. If that is not its own, "
                "its invitation was stolen: tell the authority at once."
            )
        return b"" if held.refusal is None else self._documents.get(key, b"")

    def waiting(self) -> list[Application]:
        return [Application.FromString(h.application) for h in self._index.applications if h.refusal is None]

    def answer(self, answer: Answer) -> None:
        content = _encoded(answer.application)
        self._save(
            applications=[
                held.model_copy(update={"refusal": answer.refusal}) if held.application == content else held
                for held in self._index.applications
            ]
        )

    def certificates(self) -> list[bytes]:
        """The members' own, from which the authority can renew those that it signed and kept no copy of."""
        seen = self._index.certificates | {self.me.holder.fingerprint: self.me.holder.der}
        return [seen[member.key] for member in self._trust.roster.members if member.key in seen]

    def note(self, member: Holder) -> None:
        if member.fingerprint not in self._index.certificates:
            self._save(certificates=self._index.certificates | {member.fingerprint: member.der})

    def updates(self, member: Holder) -> Updates:
        return Updates(
            credential=self._documents.get(member.fingerprint, b""), schema=self._documents.get("schema", b"")
        )

    def certificate_of(self, site: str) -> Holder | None:
        """Of a site on the roster, if it has called or the authority has published its credential."""
        member = self._trust.roster.find(site)
        if member and (signed := self._documents.get(member.key)):
            return Credential.unverified(signed).holder
        seen = member and self._index.certificates.get(member.key)
        return self._trust.identify(seen) if seen else None

    def keep_schema(self, signed: bytes) -> None:
        """The earlier ones stay, for a newcomer to a study that uses one."""
        schema, held = PublishedSchema.verified(signed, self._trust.key), self._documents.get("schema")
        if held is None or schema.serial > PublishedSchema.unverified(held).serial:
            if held:
                self._keep(f"schema-{PublishedSchema.unverified(held).serial}", held)
            self._keep("schema", signed)

    def schema_of(self, terms: Terms) -> bytes:
        """The study's schema as the authority signed it, if a later one has taken its place."""
        earlier = (signed for name, signed in self._documents.items() if name.startswith("schema-"))
        wanted = terms.schema_digest, terms.label, tuple(terms.drop)
        return next((signed for signed in earlier if _narrows_to(signed, *wanted)), b"")

    def keep_credential(self, signed: bytes) -> None:
        credential = Credential.verified(signed, self._trust.key)
        key = credential.holder.fingerprint
        held = self._documents.get(key)
        if key == self.me.holder.fingerprint:
            try:
                if identity.install_signed(self._home, "coordinator", signed, self._trust.key):
                    self.me = Identity.load(self._home, "coordinator")
                    _log.info("certificate renewed", extra={"expires": self.me.holder.expires})
            except InputError as error:
                raise ProtocolError(str(error)) from None
        elif held is None or credential.recency > Credential.unverified(held).recency:
            self._keep(key, signed)

    def _keep(self, name: str, signed: bytes) -> None:
        files.write_private(self._folder / f"{name}.signed", signed)
        self._documents[name] = signed

    def _save(self, **changes: object) -> None:
        index = self._index.model_copy(update=changes)
        files.write_private(self._folder / "index.json", index.model_dump_json().encode())
        self._index = index
