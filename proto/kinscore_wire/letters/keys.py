"""A party's key for one study. No long-term key leads to it, so erasing it closes the study's letters."""

import hmac
import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from kinscore.errors import ProtocolError
from kinscore_wire.pki.certificates import PrivateKey, PublicKey, fingerprint, transcript
from kinscore_wire.program import files

STUDY_KEYS = "study-keys"
STUDY_ID = re.compile("[0-9a-z-]{1,64}")
_CURVE = ec.SECP256R1()
_SECRET_BYTES, _NONCE_BYTES = 32, 12


@dataclass(frozen=True)
class StudyKey:
    secret: bytes = field(repr=False)

    def derive(self, *purpose: str | bytes) -> bytes:
        """A further secret, so that a step can be repeated with the same outcome and needs no storage."""
        return hmac.digest(self.secret, transcript(*purpose), "sha256")

    @cached_property
    def private(self) -> PrivateKey:
        number = int.from_bytes(self.derive("sealing", "high") + self.derive("sealing", "low"))
        return ec.derive_private_key(number % (_CURVE.group_order - 1) + 1, _CURVE)

    @cached_property
    def public(self) -> PublicKey:
        return self.private.public_key()

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.public)

    def lock(self, content: bytes) -> bytes:
        """For its holder's own storage, whose backups then outlive the content."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + AESGCM(self.derive("storage")).encrypt(nonce, content, None)

    def unlock(self, locked: bytes) -> bytes:
        return AESGCM(self.derive("storage")).decrypt(locked[:_NONCE_BYTES], locked[_NONCE_BYTES:], None)


class KeyRing:
    """A party's study keys, one file each. They are in no backup: a lost one is replaced at no cost."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / STUDY_KEYS

    def studies(self) -> set[str]:
        return {path.name for path in self._folder.glob("*") if STUDY_ID.fullmatch(path.name)}

    def find(self, study: str) -> StudyKey | None:
        with suppress(FileNotFoundError):
            secret = self._path(study).read_bytes()
            if len(secret) == _SECRET_BYTES and any(secret):
                return StudyKey(secret)
        return None

    def find_or_make(self, study: str) -> StudyKey:
        if key := self.find(study):
            return key
        key = StudyKey(secrets.token_bytes(_SECRET_BYTES))
        self._folder.mkdir(mode=0o700, exist_ok=True)
        files.write_private(self._path(study), key.secret)
        return key

    def erase(self, study: str) -> None:
        with suppress(FileNotFoundError):
            with self._path(study).open("r+b", buffering=0) as file:
                file.write(bytes(_SECRET_BYTES))
                os.fsync(file.fileno())
            self._path(study).unlink()

    def keep_only(self, studies: Collection[str]) -> None:
        for study in self.studies().difference(studies):
            self.erase(study)

    def _path(self, study: str) -> Path:
        if not STUDY_ID.fullmatch(study):
            raise ProtocolError("The study's id is malformed.")
        return self._folder / study


def key_to_wire(key: PublicKey) -> bytes:
    return key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint)


def key_from_wire(content: bytes) -> PublicKey:
    try:
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, content)
    except ValueError:
        raise ProtocolError("A letter holds no usable key.") from None
