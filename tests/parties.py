"""The parties of the secure protocols, run in one process."""

import os
from types import SimpleNamespace

from kinscore.smpc import reference


def du_rounds(basis_secret, unit, classes):
    """One site's rounds against a reference: every message, and the coordinator's product."""
    secret, (rows, features) = os.urandom(32), unit.shape
    site_seed, reference_seed = reference.deal(secret)
    masked_basis = reference.masked_basis(basis_secret, reference_seed, features)
    masked_rows, site_share = reference.site_step(os.urandom(32), site_seed, masked_basis, unit, classes)
    reference_share = reference.reference_step(basis_secret, reference_seed, masked_rows, features)
    arrays = reference.combine(secret, site_share, reference_share, rows, features, classes.max() + 1)
    return SimpleNamespace(
        masked_basis=masked_basis,
        masked_rows=masked_rows,
        site_share=site_share,
        reference_share=reference_share,
        arrays=arrays,
        product=reference.Product.from_arrays(arrays),
    )
