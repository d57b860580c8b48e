"""A party's folder: its key, its signing request, and the credential that the authority sent back."""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from cryptography import x509

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.pki import certificates
from kinscore_wire.pki.certificates import Holder, PartyRole, PrivateKey, PublicKey, TlsKeys
from kinscore_wire.pki.roster import Roster
from kinscore_wire.pki.signed import Signable
from kinscore_wire.pki.trust import Trust
from kinscore_wire.program import files

KEY = "key.pem"
REQUEST = "request.csr"
CREDENTIAL = "credential.json"
ROSTER = "roster.json"
_UNFINISHED = ".unfinished"


class Credential(Signable):
    """All that a party needs from the authority. None of it is secret."""

    kind = "credential"

    format: Literal[1] = 1
    certificate: str
    authority: str
    roster: str

    @property
    def holder(self) -> Holder:
        return Holder.of(x509.load_pem_x509_certificate(self.certificate.encode()))

    @property
    def recency(self) -> tuple[datetime, datetime, int, datetime]:
        """Greater for a newer one. Times are whole seconds, so the last three settle a tie."""
        authority = x509.load_pem_x509_certificate(self.authority.encode())
        serial = Roster.unverified(self.roster.encode()).serial
        return self.holder.begins, self.holder.expires, serial, authority.not_valid_after_utc


def create(
    folder: Path,
    name: str,
    role: PartyRole,
    hosts: Sequence[str] = (),
    *,
    others: Collection[str] = (),
    write_others: Callable[[Path], None] = lambda _: None,
) -> Path:
    """Make a key that stays in `folder`, and return the signing request to send to the authority.

    `write_others` writes the party's `others` files into the folder that it is given. All files are made
    aside and the key is moved in last, so a folder with a key is whole, whenever the program was killed.
    """
    holder = certificates.subject(name, role)
    addresses = [certificates.host_name(host) for host in hosts]
    aside = folder / _UNFINISHED
    _clear_unfinished(folder, others)
    for path in (folder / each for each in (KEY, *others)):
        if path.exists():
            raise InputError(f"{path} exists, and is never overwritten. Choose another folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        key = certificates.create_key(aside / KEY)
        (aside / REQUEST).write_bytes(certificates.signing_request(key, holder, addresses))
        write_others(aside)
        for each in (*others, REQUEST, KEY):
            (aside / each).replace(folder / each)
    finally:
        _clear_unfinished(folder, others)
    return folder / REQUEST


def _clear_unfinished(folder: Path, others: Collection[str]) -> None:
    """While the key lies aside, whatever was moved in belongs to it."""
    aside = folder / _UNFINISHED
    if (aside / KEY).exists() and not (folder / KEY).exists():
        for each in (*others, REQUEST):
            (folder / each).unlink(missing_ok=True)
    shutil.rmtree(aside, ignore_errors=True)


@dataclass(frozen=True)
class Identity:
    holder: Holder
    key: PrivateKey
    credential: Credential
    trust: Trust

    @property
    def tls_keys(self) -> TlsKeys:
        key = certificates.key_pem(self.key).decode()
        return TlsKeys(self.credential.authority, key, self.credential.certificate)

    @classmethod
    def load(cls, folder: Path, role: PartyRole | None = None, credential_path: Path | None = None) -> Self:
        key, path = _key(folder, role), credential_path or folder / CREDENTIAL
        hint = (
            "You are not admitted yet. The running agent collects it once you are. Without an invitation, "
            f"send {folder / REQUEST} to the authority, and save its answer under this name."
        )
        return cls.checked(folder, role, key, files.read_json(path, Credential, hint), str(path))

    @classmethod
    def checked(
        cls, folder: Path, role: PartyRole | None, key: PrivateKey, credential: Credential, origin: str
    ) -> Self:
        try:
            authority = x509.load_pem_x509_certificate(credential.authority.encode())
            trust = Trust(authority, credential.roster.encode(), folder / ROSTER)
            holder = trust.identify(credential.certificate.encode())
        except InputError:
            raise
        except (ValueError, ProtocolError, RefusedError) as error:
            raise InputError(f"{origin} is damaged: {error}") from None
        if holder.fingerprint != certificates.fingerprint(key.public_key()):
            raise InputError(f"{origin} was issued to {holder.name}, for another key than {folder / KEY}.")
        if role and holder.role != role:
            raise InputError(f"{origin} has the role {holder.role}, and this command needs {role}.")
        return cls(holder, key, credential, trust)


def _key(folder: Path, role: PartyRole | None) -> PrivateKey:
    return certificates.load_key(folder / KEY, f"Run `kinscore {role or 'operator'} init`, or give --dir.")


def install(folder: Path, role: PartyRole, credential_path: Path) -> bool:
    """Check a first or a renewed credential, keep it unless `folder` holds one as new, and say which."""
    return _keep(folder, role, Identity.load(folder, role, credential_path), str(credential_path))


def install_signed(folder: Path, role: PartyRole, signed: bytes, authority: PublicKey) -> bool:
    """The same for one that came through the coordinator, which could otherwise swap any of its parts."""
    credential, origin = Credential.verified(signed, authority), "The credential that the coordinator sent"
    return _keep(folder, role, Identity.checked(folder, role, _key(folder, role), credential, origin), origin)


def _keep(folder: Path, role: PartyRole, new: Identity, origin: str) -> bool:
    if (folder / CREDENTIAL).exists():
        held = Identity.load(folder, role)
        if held.trust.key != new.trust.key:
            raise InputError(f"{origin} comes from another federation. Use a new folder to join it.")
        if new.credential.recency <= held.credential.recency:
            return False
    files.write_private(folder / CREDENTIAL, new.credential.model_dump_json(indent=1).encode())
    return True
