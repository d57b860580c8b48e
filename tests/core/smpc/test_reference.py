import os

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.smpc import reference
from kinscore.smpc.reference import Product
from tests.parties import du_rounds

BASIS, DEAL, SECRET = (bytes([number]) * 32 for number in range(3))


def in_order(product, unit):
    """The product's rows, unshuffled by classes that number the rows."""
    assert sorted(product.classes) == list(range(len(unit)))
    return Product(product.rows[np.argsort(product.classes)], np.sort(product.classes))


def step(unit, *, secret=SECRET, deal=DEAL, basis=BASIS):
    site_seed, reference_seed = reference.deal(deal)
    masked = reference.masked_basis(basis, reference_seed, unit.shape[1])
    return reference.site_step(secret, site_seed, masked, unit, np.arange(len(unit)) % 2)


@pytest.mark.parametrize("features", [1, 2, 13, 65, 700])
def test_two_products_give_the_cosines(unit_rows, features):
    samples = unit_rows(60, features), unit_rows(45, features, shift=3)
    samples[0][7] = 0
    a, b = (in_order(du_rounds(BASIS, unit, np.arange(len(unit))).product, unit) for unit in samples)
    # The rows' noise and five roundings add up to a standard deviation below 4.1e-5.
    assert np.abs(a.cosines(b) - samples[0] @ samples[1].T).max() < 2.5e-4
    assert abs((a.cosines(b) - samples[0] @ samples[1].T).mean()) < 5e-5


def test_a_row_along_the_basis_does_not_overflow():
    unit = reference._basis(BASIS, 300).view(np.int32)[:20].astype(float)
    unit = np.vstack([unit, -unit]) / np.linalg.norm(unit, axis=1).max()
    product = in_order(du_rounds(BASIS, unit, np.arange(40)).product, unit)
    assert product.rows[:, :20] == pytest.approx(np.vstack([np.eye(20), -np.eye(20)]), abs=3e-4)


def test_the_basis_points_anywhere():
    """Each entry of a uniform rotation in three dimensions is uniform from -1 to 1."""
    bases = [reference._basis(number.to_bytes(32), 3).view(np.int32) for number in range(2000)]
    entries = np.array(bases) / reference.BASIS_SCALE
    assert np.abs(entries.mean(axis=0)).max() < 0.06
    assert entries.var(axis=0) == pytest.approx(np.full((3, 3), 1 / 3), abs=0.03)


def test_the_product_does_not_show_the_lattice_of_the_basis(unit_rows):
    """Who guessed a column of the basis could confirm it by the product's phase along it."""
    unit, basis = unit_rows(10_000, 6), reference._basis(BASIS, 6).view(np.int32).astype(float)

    def phase(words):
        return np.abs(np.exp(2j * np.pi * words @ np.linalg.inv(basis.T)).mean(axis=0)).max()

    seen = du_rounds(BASIS, unit, np.zeros(len(unit), int)).product.rows.astype(float)
    assert phase(np.rint(unit * reference.ROW_SCALE) @ basis.T) > 0.99
    # By chance it passes 0.05 once in 1e10.
    assert phase(seen * reference.ROW_SCALE * reference.BASIS_SCALE) < 0.05


def test_repeated_products_of_a_row_scatter_alike_in_every_column():
    """Rounding alone would leave the first column, a whole number of units, exact."""
    row = np.array([20_000, 30_000.5, 0]) / reference.ROW_SCALE
    row[2] = np.sqrt(1 - row @ row)
    seen = du_rounds(BASIS, np.tile(row, (10_000, 1)), np.zeros(10_000, int)).product.rows.astype(float)
    variances = (seen @ reference._basis(BASIS, 3).view(np.int32)).var(axis=0)
    # Each is known to 1.4%. With rounding alone the first two differ by a fifth.
    assert variances == pytest.approx(np.full(3, variances.mean()), rel=0.07)


def test_every_message_alone_looks_uniform(looks_uniform):
    rounds = du_rounds(BASIS, np.tile(np.eye(80)[:1], (200, 1)), np.zeros(200, int))
    assert looks_uniform(rounds.masked_basis["basis"])
    assert looks_uniform(rounds.masked_rows["rows"])
    assert looks_uniform(rounds.site_share["share"])
    assert looks_uniform(rounds.reference_share["share"])


def test_a_repeated_step_gives_the_same_bytes(unit_rows):
    unit = unit_rows(30, 5)
    for first, again in zip(step(unit), step(unit), strict=True):
        assert all(np.array_equal(first[name], again[name]) for name in first)


def test_the_shuffle_follows_the_sites_secret_and_not_numpy_s_seed(unit_rows):
    orders = []
    for _ in range(2):
        np.random.seed(0)
        orders.append(du_rounds(bytes(32), unit_rows(100, 3), np.arange(100)).product.classes.tolist())
    assert sorted(orders[0]) == list(range(100)) and orders[0] != orders[1]


def test_any_other_input_gets_another_pad(unit_rows):
    unit, other = unit_rows(30, 5), os.urandom(32)
    runs = [
        step(unit),
        step(-unit),
        step(unit, secret=other),
        step(unit, deal=other),
        step(unit, basis=other),
    ]
    assert len({to_reference["pad"].tobytes() for to_reference, _ in runs}) == len(runs)


def test_the_reference_answers_only_under_the_mask_that_the_site_used(unit_rows):
    to_reference, _ = step(unit_rows(30, 5))
    for basis, deal in ((BASIS, SECRET), (SECRET, DEAL)):
        with pytest.raises(ProtocolError, match="another basis or mask"):
            reference.reference_step(basis, reference.deal(deal)[1], to_reference, 5)


def test_shares_that_do_not_belong_together_are_refused(unit_rows):
    unit = unit_rows(30, 5)
    to_reference, share = step(unit)[0], step(unit, secret=DEAL)[1]
    answer = reference.reference_step(BASIS, reference.deal(DEAL)[1], to_reference, 5)
    with pytest.raises(ProtocolError, match="do not add up"):
        reference.combine(DEAL, share, answer, 30, 5, 2)
    with pytest.raises(ProtocolError, match="between 0 and 0"):
        reference.combine(DEAL, share, answer, 30, 5, 1)
    with pytest.raises(ProtocolError, match="shape"):
        reference.combine(DEAL, share, answer, 31, 5, 2)


@pytest.mark.parametrize("value", [1.01, np.nan])
def test_a_row_that_could_overflow_is_refused(value):
    with pytest.raises(ProtocolError, match="no longer than 1"):
        step(np.array([[value, 0.0]]))


def test_an_empty_seed_masks_nothing_and_is_refused():
    with pytest.raises(ProtocolError, match="shorter than 32"):
        reference.masked_basis(BASIS, b"", 3)
