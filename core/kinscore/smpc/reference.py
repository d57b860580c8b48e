"""A site's rows times a reference's secret basis, by the protocol of Du, Han and Chen (2004), modulo 2^32.

X holds a site's shuffled unit rows, and Q is a uniformly random orthonormal basis, both in fixed point.

1. The coordinator deals one seed to the site, for the mask Rx, and one to the reference, for the mask Rq.
2. The reference sends the site Q + Rq, sealed.
3. The site sends the reference X + Rx and the seed of a pad, sealed, and the coordinator X (Q + Rq)' + pad.
4. The reference sends the coordinator (X + Rx) Rq' + pad.
5. The coordinator adds their difference to Rx Rq', which leaves X Q'.

Two sites' products then give their cosines, as X Q' Q Y' = X Y'. The paper deals shares of Rx Rq'. Here the
dealer also receives the sum, so it adds that term itself: it sees the same, and a matrix less travels.

Only the top 16 bits of each share travel. That also keeps Q secret: the exact product's rows lie on the
lattice that Q spans, from which Q could be read, and this rounding is twice as coarse as the lattice.

A row gets normal noise of one unit before it is rounded, so its error has one spread in every direction.
Plain rounding errs more in some columns than in others, and repeated products would show their axes.

No step draws randomness. Each derives it from its party's secret and from all of its inputs, so a step that
is repeated gives the same bytes, and no pad ever covers two different values.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Arrays, Floats, Ints, expect
from kinscore.errors import ProtocolError
from kinscore.smpc.randomness import SEED, Seed, Stream, derive
from kinscore.smpc.ring32 import Words, product, short_product
from kinscore.smpc.shape import check_classes, check_sample

ROW_SCALE, BASIS_SCALE = 65_000, 32_500
"""At 4,096 features a row grows by at most 64 * 6.9 and a basis vector by 32: 65,442 * 32,532 < 2^31."""
_DROPPED_BITS = 16
_PRODUCT_SCALE = ROW_SCALE * BASIS_SCALE / 2**_DROPPED_BITS


@dataclass(frozen=True, eq=False, repr=False)
class Product:
    """What the coordinator holds of a site: its shuffled sample, turned by the reference's basis."""

    rows: NDArray[np.float32]
    classes: Ints

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Product":
        """Reads what `combine` made."""
        rows = arrays["product"].view("<i2").astype(np.float32)
        rows /= np.float32(_PRODUCT_SCALE)
        return cls(rows, arrays["classes"])

    def cosines(self, other: "Product") -> NDArray[np.float32]:
        """Rounding can take one a little past 1, which the solver allows for."""
        return self.rows @ other.rows.T


def deal(secret: bytes) -> tuple[bytes, bytes]:
    """The coordinator's seeds for a site and for the reference. Each site and basis needs a new secret."""
    return derive(secret, "site's mask").tobytes(), derive(secret, "reference's mask").tobytes()


def masked_basis(basis_secret: bytes, reference_seed: bytes, features: int) -> Arrays:
    """From the reference to a site, sealed."""
    masked = _basis(basis_secret, features) + _mask(reference_seed, features, features)
    return {"basis": masked, "tag": _tag(basis_secret, reference_seed)}


def site_step(
    secret: bytes, site_seed: bytes, masked_basis: Arrays, unit: Floats, classes: Ints
) -> tuple[Arrays, Arrays]:
    """What a site sends the reference, sealed, and what it sends the coordinator."""
    check_sample(unit, classes)
    rows, features = unit.shape
    given = expect(
        masked_basis, {"basis": (np.uint32, (features, features)), "tag": SEED}, "The masked basis"
    )
    key = derive(secret, "site's step", site_seed, given["basis"], unit, classes).tobytes()
    order = np.argsort(Stream(derive(key, "shuffle")).draw((rows,), np.uint64))
    blurred = unit[order] * ROW_SCALE + _normal(derive(key, "rounding"), unit.shape)
    words = np.rint(blurred).astype(np.int32).view(np.uint32)
    pad = derive(key, "pad")
    return (
        {"rows": words + _mask(site_seed, rows, features), "pad": pad, "tag": given["tag"]},
        {
            "share": _padded(short_product(words, given["basis"]), pad),
            "classes": classes[order].astype(np.int64),
        },
    )


def reference_step(basis_secret: bytes, reference_seed: bytes, from_site: Arrays, features: int) -> Arrays:
    """From the reference to the coordinator."""
    rows = (np.shape(from_site.get("rows", ())) or (0,))[0]
    given = expect(
        from_site, {"rows": (np.uint32, (rows, features)), "pad": SEED, "tag": SEED}, "The masked rows"
    )
    # Under another mask, the same pad would show the coordinator X (Rq - Rq2)', and so X itself.
    if not np.array_equal(given["tag"], _tag(basis_secret, reference_seed)):
        raise ProtocolError("The masked rows answer another basis or mask than the one that was dealt.")
    return {"share": _padded(product(given["rows"], _mask(reference_seed, features, features)), given["pad"])}


def combine(
    secret: bytes, site_share: Arrays, reference_share: Arrays, rows: int, features: int, classes: int
) -> Arrays:
    """The site's `Product`, as arrays. `secret` is the one that `deal` was given."""
    share = {"share": (np.uint8, (rows, 2 * features))}
    first = expect(site_share, {**share, "classes": (np.int64, (rows,))}, "The site's share")
    second = expect(reference_share, share, "The reference's share")
    check_classes(first["classes"], classes)
    site_seed, reference_seed = deal(secret)
    total = product(_mask(site_seed, rows, features), _mask(reference_seed, features, features))
    total += np.uint32(1 << _DROPPED_BITS - 1)
    top = (total >> _DROPPED_BITS).astype("<u2") + first["share"].view("<u2") - second["share"].view("<u2")
    arrays = {"product": top.view(np.uint8), "classes": np.array(first["classes"])}
    # Shares that do not belong together leave uniform words, which would otherwise be scored as rows.
    lengths = np.linalg.norm(Product.from_arrays(arrays).rows, axis=1)
    if np.any((lengths > 0.01) & (np.abs(lengths - 1) > 0.004)):
        raise ProtocolError("The two shares do not add up to rows of length 1.")
    return arrays


@lru_cache(maxsize=1)
def _basis(secret: bytes, features: int) -> Words:
    """Cached, as every site of a study gets the same, and 4,096 features take seconds."""
    q, r = np.linalg.qr(_normal(derive(secret, "basis"), (features, features)))
    # Without the signs of R's diagonal, Q would not be uniform (Mezzadri 2007).
    basis: Words = np.rint(q * np.copysign(BASIS_SCALE, np.diag(r))).astype(np.int32).view(np.uint32)
    return basis


def _normal(seed: Seed, shape: tuple[int, ...]) -> Floats:
    """Standard normal numbers, none beyond 6.4."""
    from scipy.special import ndtri

    numbers: Floats = ndtri((Stream(seed).draw(shape, np.uint32) + 0.5) / 2**32)
    return numbers


def _tag(basis_secret: bytes, reference_seed: bytes) -> Seed:
    return derive(basis_secret, "tag", reference_seed)


def _mask(seed: bytes, rows: int, features: int) -> Words:
    return Stream(derive(seed, "mask")).draw((rows, features), np.uint32)


def _padded(share: Words, pad: Seed) -> NDArray[np.uint8]:
    share += Stream(pad).draw(share.shape, np.uint32)
    return (share >> _DROPPED_BITS).astype("<u2").view(np.uint8)
