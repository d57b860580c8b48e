from dataclasses import astuple

import numpy as np
import pytest

from studies.forecast import cases, fitting
from studies.training.sites import DATA


@pytest.mark.skipif(not (DATA / "federations").is_dir(), reason="The shared data is absent.")
def test_a_member_is_tested_only_on_rows_that_the_study_never_saw():
    case = cases.Case("smoking", (("the_north", 200),))
    kept, held_out = case.rows["the_north"]
    assert len(kept) == 200
    assert sorted([*kept, *held_out]) == list(range(len(cases.tables("smoking")["the_north"])))


def test_a_margin_is_the_quantile_of_the_misses():
    rng = np.random.default_rng(0)
    terms = np.zeros((4000, 5))
    terms[:, 0] = rng.uniform(1, 3, len(terms))
    misses, ones = terms[:, 0] * rng.normal(size=len(terms)), np.ones(len(terms))
    assert astuple(fitting._margin(terms, misses, ones, 0.05 * ones))[0] == pytest.approx(1.645, abs=0.1)
