"""The recorded federation's keys. They come from a public seed, so none is committed and none is secret."""

import hashlib

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_key(path):
    """The name of the key's folder, which is the party's, decides the key."""
    digest = hashlib.sha256(f"kinscore recorded federation {path.parent.name}".encode()).digest()
    key = ec.derive_private_key(int.from_bytes(digest[:31]), ec.SECP256R1())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    )
    return key
