"""The signing authority. Its folder stays away from the coordinator, which could pose as a site with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kinscore.errors import InputError, ProtocolError
from kinscore_wire.joining.register import Register
from kinscore_wire.pki import certificates, identity
from kinscore_wire.pki.certificates import (
    Holder,
    PartyRole,
    PrivateKey,
    PublicKey,
    Role,
    TlsKeys,
    VisitorRole,
)
from kinscore_wire.pki.certificates import Request as Request
from kinscore_wire.pki.identity import ROSTER, Credential
from kinscore_wire.pki.roster import Former, Member, Roster
from kinscore_wire.pki.signed import Signable
from kinscore_wire.program import files

AUTHORITY_KEY = "authority-key.pem"
_CERTIFICATE = "authority.pem"
_CREDENTIALS = "credentials"
_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(minutes=5)


def _builder(holder: x509.Name, key: PublicKey, lifetime: timedelta, signs: bool) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=not signs,
        key_cert_sign=signs,
        crl_sign=signs,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(holder)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _certify_itself(folder: Path, name: x509.Name, key: PrivateKey, lifetime: timedelta) -> x509.Certificate:
    builder = _builder(name, key.public_key(), lifetime, signs=True).issuer_name(name)
    certificate = builder.sign(key, hashes.SHA256())
    files.write_private(folder / _CERTIFICATE, _pem(certificate).encode())
    return certificate


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = certificates.load_key(
            folder / AUTHORITY_KEY, "Run `kinscore federation init`, or give --dir."
        )
        self._register: Register | None = None
        self.certificate = x509.load_pem_x509_certificate(files.read(folder / _CERTIFICATE))
        self.roster_path = folder / ROSTER

    @classmethod
    def create(cls, folder: Path, federation: str, lifetime: timedelta = _LIFETIME) -> Self:
        certificates.check_name(federation)
        if (folder / identity.KEY).exists():
            raise InputError(
                f"{folder} belongs to a party of the federation. Give the authority its own folder."
            )
        key = certificates.create_key(folder / AUTHORITY_KEY)
        name = x509.Name(
            [
                x509.NameAttribute(NameOID.COMMON_NAME, "kinscore authority"),
                x509.NameAttribute(NameOID.ORGANIZATION_NAME, federation),
            ]
        )
        _certify_itself(folder, name, key, lifetime)
        files.write_private(folder / ROSTER, Roster(federation=federation, serial=1).signed(key))
        return cls(folder)

    @property
    def fingerprint(self) -> str:
        return certificates.fingerprint(self._key.public_key())

    @property
    def roster(self) -> Roster:
        try:
            return Roster.verified(files.read(self.roster_path), self._key.public_key())
        except ProtocolError as error:
            raise InputError(f"{self.roster_path}: {error} Restore it from a backup.") from None

    def sign(
        self,
        requests: Sequence[Request],
        role: PartyRole,
        lifetime: timedelta = timedelta(days=365),
        run_by: str | None = None,
    ) -> list[Credential]:
        """Admit or renew these parties, all or none. Each credential holds a roster with all of them."""
        for request in requests:
            if request.role != role:
                raise InputError(
                    f"{request.name} asks for the role {request.role}. "
                    f"To grant it, give --role {request.role}."
                )
        return self.certify(requests, lifetime, run_by)

    def certify(
        self, requests: Sequence[Request], lifetime: timedelta, run_by: str | None = None
    ) -> list[Credential]:
        """As `sign`, for requests whose roles the caller has checked. A copy of each credential is kept."""
        with self.register():
            roster = self.roster_with(requests, run_by)
            issued = [self._issue(r.name, r.role, r.key, lifetime, r.hosts) for r in requests]
            shared = {"authority": _pem(self.certificate), "roster": self._publish(roster).decode()}
            credentials = [Credential(certificate=_pem(certificate), **shared) for certificate in issued]
            (self._folder / _CREDENTIALS).mkdir(exist_ok=True)
            for credential in credentials:
                files.write_private(self._copy_of(credential.holder.fingerprint), self.signed(credential))
        return credentials

    def roster_with(self, requests: Sequence[Request], run_by: str | None = None) -> Roster:
        """The roster as it would be with these parties on it."""
        roster = self._with_former(self.roster)
        for request in requests:
            roster = _admit(roster, request, run_by)
        return roster

    def member(self, name: str) -> Member:
        roster = self.roster
        if member := roster.find(name):
            return member
        known = ", ".join(other.name for other in roster.members) or "nobody"
        raise InputError(f"{name} is not on the roster, which holds {known}.")

    def revoke(self, name: str) -> None:
        """Revoke a member's key, with every certificate that it was ever given, and cancel its invitation."""
        with self.register() as register:
            roster = self.roster
            if register.cancel(name) and roster.find(name) is None:
                return
            member = self.member(name)
            # First, or a crash between the two would leave the name free and its invitation open.
            register.save(self._folder)
            members = tuple(other for other in roster.members if other != member)
            roster = roster.model_copy(update={"members": members, "revoked": (*roster.revoked, member.key)})
            self._publish(self._with_former(roster, member))

    def check_current(self, signed: bytes) -> Roster:
        """Stop if a roster in use shows that this folder has forgotten some of what it signed."""
        own, used = self.roster, Roster.verified(signed, self._key.public_key())
        if used.serial >= own.serial and used != own:
            raise InputError(
                f"The coordinator holds a roster {used.serial} that this folder does not know. If it was "
                f"restored from a backup, copy the coordinator's roster.json over {self.roster_path}, "
                "and repeat your last change."
            )
        return used

    def roll_over(self) -> None:
        """Certify the same key and name anew, so that whoever holds the old certificate goes on verifying."""
        with self.register():
            self.certificate = _certify_itself(self._folder, self.certificate.subject, self._key, _LIFETIME)

    def signed(self, document: Signable) -> bytes:
        return document.signed(self._key)

    def signed_credentials(self) -> list[bytes]:
        """The newest credential of each member, where a copy was kept."""
        paths = (self._copy_of(member.key) for member in self.roster.members)
        return [files.read(path) for path in paths if path.exists()]

    def certified(self) -> list[Holder]:
        key = self._key.public_key()
        return [Credential.verified(signed, key).holder for signed in self.signed_credentials()]

    def temporary_keys(self, name: str, role: VisitorRole, lifetime: timedelta) -> tuple[Holder, TlsKeys]:
        key = certificates.new_key()
        certificate = self._issue(name, role, key.public_key(), lifetime)
        keys = TlsKeys(_pem(self.certificate), certificates.key_pem(key).decode(), _pem(certificate))
        return Holder.of(certificate), keys

    @contextmanager
    def register(self) -> Iterator[Register]:
        """Lock the folder, and save the changes to the register at the end. It may be entered again."""
        if self._register is not None:
            yield self._register
            return
        # Here, so that an operator's commands can import this module on Windows.
        import fcntl

        with (self._folder / AUTHORITY_KEY).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._register = Register.load(self._folder)
            before = self._register.model_copy(deep=True)
            try:
                yield self._register
                if self._register != before:
                    self._register.save(self._folder)
            finally:
                self._register = None

    def _copy_of(self, fingerprint: str) -> Path:
        return self._folder / _CREDENTIALS / f"{fingerprint}.json"

    def _with_former(self, roster: Roster, leaving: Member | None = None) -> Roster:
        """Name the site behind each revoked key, as far as this folder knows it."""
        named, former = {each.key for each in roster.former}, list(roster.former)
        for key in (key for key in roster.revoked if key not in named):
            if (copy := self._copy_of(key)).exists():
                credential = Credential.verified(files.read(copy), self._key.public_key())
                if credential.holder.role == "site":
                    former.append(
                        Former(name=credential.holder.name, key=key, certificate=credential.certificate)
                    )
            elif leaving and (leaving.key, leaving.role) == (key, "site"):
                former.append(Former(name=leaving.name, key=key))
        return roster.model_copy(update={"former": tuple(former)})

    def _publish(self, roster: Roster) -> bytes:
        if roster != self.roster:
            signed = roster.model_copy(update={"serial": roster.serial + 1}).signed(self._key)
            files.write_private(self.roster_path, signed)
        return files.read(self.roster_path)

    def _issue(
        self,
        name: str,
        role: Role,
        key: PublicKey,
        lifetime: timedelta,
        hosts: Sequence[x509.GeneralName] = (),
    ) -> x509.Certificate:
        left = self.certificate.not_valid_after_utc - datetime.now(UTC)
        if left < timedelta():
            raise InputError("The authority's certificate has expired. Run `kinscore federation roll-over`.")
        builder = _builder(certificates.subject(name, role), key, min(lifetime, left), signs=False)
        builder = builder.issuer_name(self.certificate.subject).add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False
        )
        # Only a coordinator gets host names and the right to serve, so no other member can pose as one.
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if role == "coordinator":
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        return builder.sign(self._key, hashes.SHA256())


def _admit(roster: Roster, request: Request, run_by: str | None) -> Roster:
    name, role, key = request.name, request.role, certificates.fingerprint(request.key)
    if role == "coordinator" and not request.hosts:
        raise InputError(f"The request of {name} names no host.")
    if key in roster.revoked:
        raise InputError(f"The key of {name} is revoked. It needs a new key and a new request.")
    known = roster.find(name)
    if known and (known.key, known.role) != (key, role):
        raise InputError(f"{name} is on the roster with another key or role. To replace it, revoke it first.")
    if any(member.key == key and member.name != name for member in roster.members):
        raise InputError(f"The key of {name} already belongs to another member.")
    member = Member(name=name, role=role, key=key, run_by=run_by or (known.run_by if known else None))
    members = [member if other == known else other for other in roster.members] + ([] if known else [member])
    return roster.model_copy(update={"members": tuple(members)})
