"""Whom a party believes. gRPC checks a certificate once, at the handshake, and knows no revocation."""

import functools
import logging
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore_wire.pki.certificates import PARTY_ROLES, Holder, Role, p256
from kinscore_wire.pki.roster import Roster
from kinscore_wire.program import files

_log = logging.getLogger(__name__)


@functools.lru_cache(maxsize=1024)
def issued_by(encoded: bytes, authority: x509.Certificate) -> Holder:
    try:
        is_pem = encoded.startswith(b"-----")
        certificate = (x509.load_pem_x509_certificate if is_pem else x509.load_der_x509_certificate)(encoded)
        certificate.verify_directly_issued_by(authority)
        return Holder.of(certificate)
    except (ValueError, TypeError, InvalidSignature):
        raise RefusedError("The certificate was not issued by this federation's authority.") from None


class Trust:
    """The authority, and the newest roster seen. A newer one copied over `path` is picked up at once."""

    def __init__(self, authority: x509.Certificate, signed_roster: bytes, path: Path) -> None:
        self.authority = authority
        self.key = p256(authority.public_key())
        """The authority's. It names the federation, as it outlives a roll-over of the certificate."""
        self._path = path
        self._seen: tuple[int, int, int] | None = None
        self._signed = signed_roster
        self._roster = self.verify_roster(signed_roster)
        if path.exists():
            # Starting without it could forget a revocation.
            try:
                self._take(files.read(path))
            except ProtocolError as error:
                raise InputError(f"{path}: {error} Copy the authority's roster.json over it.") from None

    @property
    def roster(self) -> Roster:
        self._refresh()
        return self._roster

    @property
    def signed_roster(self) -> bytes:
        self._refresh()
        return self._signed

    def verify_roster(self, signed: bytes) -> Roster:
        return Roster.verified(signed, self.key)

    def adopt(self, signed: bytes) -> bool:
        """Keep a roster if it is newer than the one held, and say whether it was."""
        self._refresh()
        newer = self._take(signed)
        if newer:
            files.write_private(self._path, signed)
        return newer

    def identify(self, certificate: bytes) -> Holder:
        """The holder of a certificate (DER or PEM) that the authority issued, in force or not."""
        return issued_by(certificate, self.authority)

    def check(self, holder: Holder, *roles: Role) -> Holder:
        """Refuse a certificate that is not in force, or lacks these roles (by default, a member's)."""
        now, roles = datetime.now(UTC), roles or PARTY_ROLES
        if holder.fingerprint in self.roster.revoked:
            raise RefusedError(f"The certificate of {holder.name} is revoked.")
        if now > holder.expires:
            raise RefusedError(f"The certificate of {holder.name} expired on {holder.expires:%Y-%m-%d}.")
        if now < holder.begins:
            raise RefusedError(f"The certificate of {holder.name} is not valid yet. Check the clocks.")
        if holder.role not in roles:
            raise RefusedError(
                f"{holder.name} has the role {holder.role}, and this needs {' or '.join(roles)}."
            )
        return holder

    def _take(self, signed: bytes) -> bool:
        if signed == self._signed:
            return False
        roster = self.verify_roster(signed)
        if roster.serial <= self._roster.serial:
            return False
        self._roster, self._signed = roster, signed
        return True

    def _refresh(self) -> None:
        try:
            status = self._path.stat()
            seen = (status.st_ino, status.st_mtime_ns, status.st_size)
            if seen != self._seen:
                self._seen = seen
                self._take(self._path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ProtocolError) as error:
            _log.warning("ignored a roster file", extra={"path": str(self._path), "cause": str(error)})
