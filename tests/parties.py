"""The parties of the secure protocols, run in one process."""

import os
from itertools import combinations
from types import SimpleNamespace

from kinscore.smpc import reference
from kinscore_coordinator.metrics import Metrics
from kinscore_coordinator.storage.records import Pair
from kinscore_coordinator.workers.engine import Engine
from kinscore_wire.codec import pack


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


async def scored_by(workers, sites, settings):
    """Every pair of these prepared sites, by name, as the coordinator's engine scores it."""
    basis, stored = os.urandom(32), {}
    for name, site in sites.items():
        product = du_rounds(basis, site.sample.unit, site.sample.classes).arrays
        stored[name] = pack(site.summary.to_arrays()), pack(product)
    study = SimpleNamespace(layout=site.frame.layout, settings=settings)
    pairs = [Pair("study", a, b) for a, b in combinations(sites, 2)]
    return [
        pair async for block in Engine(workers, Metrics(), 180).score(study, stored, pairs) for pair in block
    ]
