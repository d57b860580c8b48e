import math

import numpy as np
import pytest

import kinscore
from kinscore.decision.measure import BENEFIT_WEIGHT
from kinscore.rows import Feature, Layout
from kinscore.study import local
from tests.generated_sites import Site


def site(seed, rows=4000, share=0.5, gap=1.0):
    """Unit Gaussians whose classes lie at -gap and gap in the first column."""
    rng = np.random.default_rng(seed)
    y = (np.arange(rows) < share * rows).astype(int)
    x = rng.normal(size=(rows, 3))
    x[:, 0] += gap * (2 * y - 1)
    return x, y


def pair(a, b):
    """In a study without the forecast's releases."""
    layout = Layout(tuple(Feature(name, name, "number", -8, 8) for name in "uvw"), ("no", "yes"))
    sites = [Site("a", *a, layout), Site("b", *b, layout)]
    return local.run(sites, local.OPEN.model_copy(update={"rows": 200})).pairs[0]


def harm_by_least_squares(a, b):
    def error(rows, fitted_on):
        u, t = (np.vstack(parts) for parts in zip(*map(design, fitted_on), strict=True))
        own_u, own_t = design(rows)
        return np.mean((own_u @ np.linalg.lstsq(u, t)[0] - own_t) ** 2)

    def design(rows):
        return np.column_stack([rows[0], np.ones(len(rows[1]))]), np.eye(2)[rows[1]]

    return np.mean([math.log(error(own, [a, b]) / error(own, [own])) for own in (a, b)])


@pytest.mark.parametrize("other", [{"share": 0.1}, {"gap": -1.0}, {"gap": 0.0, "rows": 2000}])
def test_the_predicted_loss_is_near_that_of_least_squares_on_the_rows(other):
    a, b = site(0), site(1, **other)
    # The benefit of more rows, and the ridge on the class Gaussians, both lower it a little.
    assert pair(a, b).pooling_loss == pytest.approx(harm_by_least_squares(a, b), rel=0.12, abs=0.015)


def test_alike_sites_gain_what_the_formula_says():
    signal = math.log(2)  # The first column explains half of the label's variance.
    expected = -BENEFIT_WEIGHT * math.sqrt(signal * 3 / 4000) * (1 - math.sqrt(0.5))
    found = pair(site(0), site(1))
    assert found.pooling_loss == pytest.approx(expected, abs=0.0015)
    assert found.pooling_loss_interval[0] < found.pooling_loss < found.pooling_loss_interval[1] < 0


def test_neither_the_order_of_sites_nor_the_names_of_classes_matter():
    a, b = site(0, 300, 0.3), site(1, 500, 0.2)
    expected = pytest.approx(pair(a, b).pooling_loss_interval, abs=1e-9)
    assert pair(b, a).pooling_loss_interval == expected
    assert pair((a[0], 1 - a[1]), (b[0], 1 - b[1])).pooling_loss_interval == expected


def test_a_site_with_one_class_is_not_pooled():
    found = pair(site(0, 300), site(1, 300, share=0))
    assert found.pooling_loss > 0.5
    assert found.verdict != "pool"


def test_without_a_label_nothing_is_predicted():
    result = kinscore.compare({"a": site(0, 100), "b": site(1, 100)}, no_label=True)
    assert (result.pairs[0].pooling_loss, result.sites[0].forecast, result.coalitions) == (None, None, None)
