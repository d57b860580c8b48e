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


def test_constants_are_scored_by_the_density_that_gives_the_chances():
    real, known = np.array([-0.05, 0.0, 0.04]), t(2, 0.01, 0.02)
    width = np.full(3, known.ppf(0.95) - 0.01)
    outlook = Outlook(np.full(3, 0.01), np.full(3, 0.01), width, width)
    assert fitting.surprise(outlook, real) == pytest.approx(-known.logpdf(real), abs=1e-3)
