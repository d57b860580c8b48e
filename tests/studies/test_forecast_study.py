import numpy as np
import pytest
from scipy.stats import t

from kinscore.advice.forecast import Outlook
from studies.forecast import cases, fitting
from studies.real_sites import DATA


@pytest.mark.skipif(not (DATA / "federations").is_dir(), reason="The shared data is absent.")
def test_a_member_is_tested_only_on_rows_that_the_study_never_saw(tmp_path, monkeypatch):
    monkeypatch.setattr("studies.training.cache.FOLDER", tmp_path)
    case = cases.Case("federations/smoking", (("the_north", 200),))
    kept, held_out = case.rows["the_north"]
    assert len(kept) == 200
    assert sorted([*kept, *held_out]) == list(range(cases.sites(case.federation)["the_north"].rows))


def test_constants_are_scored_by_the_distribution_that_gives_the_chances():
    known = t(2, 0.01, 0.02)
    real = known.ppf(np.linspace(0, 1, 2001)[1:-1])

    def outlook(factor):
        width = factor * (known.ppf(0.95) - 0.01)
        return Outlook(*np.full((4, len(real)), [[0.01], [0.01], [width], [width]]))

    assert outlook(1).chance_below(real) == pytest.approx(known.cdf(real), abs=1e-3)
    assert min((0.9, 1, 1.1), key=lambda factor: fitting.quantile_loss(outlook(factor), real).mean()) == 1
