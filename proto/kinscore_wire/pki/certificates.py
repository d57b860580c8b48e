"""Keys, signing requests, and what a certificate says about its holder."""

import hashlib
import ipaddress
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeVar, get_args

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from kinscore.errors import InputError
from kinscore_wire.program import files

PartyRole = Literal["site", "operator", "coordinator"]
VisitorRole = Literal["enrolment", "authority"]
"""The short-lived certificates of an invitation and of the authority's own calls. No roster names them."""
Role = PartyRole | VisitorRole
PARTY_ROLES: tuple[PartyRole, ...] = get_args(PartyRole)
_ROLES: tuple[Role, ...] = (*PARTY_ROLES, *get_args(VisitorRole))
_Role = TypeVar("_Role", bound=Role)
PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey

MAX_NAME = 255
_EXPIRY_WARNING = timedelta(days=30)


class TlsKeys(NamedTuple):
    """One end of mutual TLS, in PEM."""

    authority: str
    key: str
    certificate: str


def check_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME and name.isprintable() and name == name.strip()):
        raise InputError(
            f"{name[:MAX_NAME]!r} cannot be a name. Use 1 to {MAX_NAME} printable characters, "
            "with no space at either end."
        )
    return name


def new_key() -> PrivateKey:
    """P-256, because gRPC refuses Ed25519 client certificates."""
    return ec.generate_private_key(ec.SECP256R1())


def create_key(path: Path) -> PrivateKey:
    if path.exists():
        raise InputError(f"{path} exists, and a key is never overwritten. Choose another folder.")
    key = new_key()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_private(path, key_pem(key))
    return key


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_key(path: Path, hint: str) -> PrivateKey:
    content = files.read(path, hint)
    if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise InputError(f"{path} is open to other users. Run: chmod 600 {path}")
    try:
        key = serialization.load_pem_private_key(content, None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, PrivateKey):
        raise InputError(f"{path} is not an unencrypted P-256 key.")
    return key


def p256(key: object) -> PublicKey:
    if not (isinstance(key, PublicKey) and isinstance(key.curve, ec.SECP256R1)):
        raise ValueError("its key is not on P-256")
    return key


def fingerprint(key: PublicKey) -> str:
    """Of the key and not the certificate, so that it outlives a renewal."""
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()


def transcript(*parts: str | bytes) -> bytes:
    """Join parts so that no other list of parts gives the same bytes. The first names the purpose."""
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return b"".join(len(part).to_bytes(4, "big") + part for part in encoded)


def sign(key: PrivateKey, content: bytes) -> bytes:
    return key.sign(content, ec.ECDSA(hashes.SHA256()))


def is_signed(key: PublicKey, signature: bytes, content: bytes) -> bool:
    try:
        key.verify(signature, content, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True


def subject(name: str, role: Role) -> x509.Name:
    """The name stays out of the common name, which TLS may take for a host."""
    return x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, f"kinscore {role}"),
            x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
            x509.NameAttribute(NameOID.USER_ID, check_name(name)),
        ]
    )


def read_subject(holder: x509.Name, roles: Sequence[_Role]) -> tuple[str, _Role]:
    names = holder.get_attributes_for_oid(NameOID.USER_ID)
    units = [unit.value for unit in holder.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)]
    for role in roles:
        if len(names) == 1 and units == [role]:
            return check_name(str(names[0].value)), role
    raise ValueError("it names no kinscore party")


def host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        if not (host and host.isascii() and all(letter.isalnum() or letter in "-._" for letter in host)):
            raise InputError(
                f"{host!r} is not a host name or an IP address. Give it without a port."
            ) from None
        return x509.DNSName(host)


def signing_request(key: PrivateKey, holder: x509.Name, hosts: Sequence[x509.GeneralName]) -> bytes:
    builder = x509.CertificateSigningRequestBuilder().subject_name(holder)
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _hosts(extensions: x509.Extensions) -> tuple[x509.GeneralName, ...]:
    lists = (found.value for found in extensions if isinstance(found.value, x509.SubjectAlternativeName))
    return tuple(host for hosts in lists for host in hosts)


@dataclass(frozen=True)
class Request:
    name: str
    role: PartyRole
    key: PublicKey
    hosts: tuple[x509.GeneralName, ...]

    @classmethod
    def parse(cls, content: bytes) -> Self:
        try:
            request = x509.load_pem_x509_csr(content)
            if not request.is_signature_valid:
                raise ValueError("its signature is wrong")
            name, role = read_subject(request.subject, PARTY_ROLES)
            return cls(name, role, p256(request.public_key()), _hosts(request.extensions))
        except Exception as error:
            # cryptography has several errors for a malformed request, and they share no parent.
            raise ValueError(error) from None

    @classmethod
    def load(cls, path: Path) -> Self:
        content = files.read(path)
        try:
            return cls.parse(content)
        except ValueError as error:
            raise InputError(f"{path} is not a signing request that kinscore made: {error}.") from None


@dataclass(frozen=True)
class Holder:
    """What a certificate claims. `Trust` decides whether to believe it."""

    name: str
    role: Role
    key: PublicKey
    fingerprint: str
    certificate: x509.Certificate

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        key = p256(certificate.public_key())
        return cls(*read_subject(certificate.subject, _ROLES), key, fingerprint(key), certificate)

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.DER)

    @property
    def hosts(self) -> tuple[x509.GeneralName, ...]:
        return _hosts(self.certificate.extensions)

    @cached_property
    def begins(self) -> datetime:
        return self.certificate.not_valid_before_utc

    @cached_property
    def expires(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def expiry_warning(self) -> str | None:
        left = self.expires - datetime.now(UTC)
        if left > _EXPIRY_WARNING:
            return None
        tense = "expires" if left > timedelta() else "expired"
        return (
            f"The certificate of {self.name} {tense} on {self.expires:%Y-%m-%d}. "
            "Ask the authority to renew it."
        )
