from dataclasses import replace

import numpy as np
import pytest

from kinscore.errors import InputError
from kinscore.score.sample import embed, gather, seeded_positions
from kinscore.study import local
from tests.generated_sites import site

SITE = site(0, 400)


def chosen(dataset, rows=50, seed=0):
    return seeded_positions(dataset, rows, seed) // 3


def test_rows_come_back_in_the_order_asked_for():
    rows = gather(SITE, np.array([900, 0, 333]))
    assert np.array_equal(rows.x, SITE.x[[300, 0, 111]], equal_nan=True)
    assert np.array_equal(rows.y, SITE.y[[300, 0, 111]])


def test_a_row_that_has_gone_is_an_error():
    with pytest.raises(InputError, match="no longer in the data"):
        gather(SITE, np.array([0, 1]))


def test_a_small_site_gives_every_row_once():
    assert sorted(chosen(SITE, 1000)) == list(range(400))


def test_every_row_is_as_likely_as_any_other_even_among_duplicates():
    x = np.vstack([SITE.x[:20], np.tile(SITE.x[20], (20, 1))])
    dataset = replace(SITE, x=x, y=np.arange(40) % 2)
    picks = np.concatenate([chosen(dataset, 10, seed) for seed in range(400)])
    assert np.mean(picks >= 20) == pytest.approx(0.5, abs=0.03)
    assert np.mean(dataset.y[picks[picks >= 20]]) == pytest.approx(0.5, abs=0.04)
    assert np.bincount(picks)[:20] == pytest.approx(np.full(20, 100), abs=35)


def test_the_choice_ignores_units_column_order_batches_and_class_names():
    x = (SITE.x * np.linspace(0.1, 40, 9) + 32)[:, ::-1]
    assert np.array_equal(chosen(replace(SITE, x=x, y=2 - SITE.y, batch=17)), chosen(SITE))


def test_the_choice_ignores_row_order_where_equal_rows_differ_in_class():
    dataset = replace(SITE, x=SITE.x[np.arange(400) % 25])
    backwards = replace(dataset, x=dataset.x[::-1], y=dataset.y[::-1])
    first, second = (gather(d, seeded_positions(d, 50, 0)) for d in (dataset, backwards))
    assert np.array_equal(first.x, second.x, equal_nan=True)
    assert np.array_equal(first.y, second.y)


def test_rows_are_unit_vectors_and_one_at_the_centre_is_zero():
    frame, _ = local.build_frame([SITE])
    rows = gather(SITE, np.arange(0, 30, 3))
    rows.x[0] = frame.columns.low + frame.columns.span * frame.centre
    assert np.linalg.norm(embed(rows, frame).unit, axis=1) == pytest.approx([0] + [1] * 9)
