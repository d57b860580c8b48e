import numpy as np
import polars as pl
import pytest

from kinscore_site.study.releases import CURVE
from tests.core.privacy.test_censoring import TIMED, cohort
from tests.service.test_export import exported


def test_each_site_pays_once_for_one_curve_and_a_late_one_is_found_too_short(federation, tmp_path):
    files = {name: tmp_path / f"{name}.csv" for name in ("long", "staggered", "young")}
    for seed, (path, ends) in enumerate(zip(files.values(), [(20, 20), (1, 9), (2, 2)], strict=True)):
        cohort(seed, 800, ends).write_csv(path)
    fed = federation(files, **TIMED).start()
    study = fed.run(sites=["long", "staggered"], rows=600).id
    fed.client.resume(study, add=["young"])
    assert fed.wait(study).state == "done"

    result = fed.client.result(study)
    assert [site.rows for site in result.sites] == pytest.approx([800] * 3, abs=30)
    # Half of the staggered site's follow-up lasts five years.
    assert result.sites[1].sample_rows == pytest.approx(400, abs=100)
    assert ["at young is too short" in pair.advice for pair in result.pairs] == [False, True, True]
    assert [pair.verdict for pair in result.pairs[1:]] == ["inconclusive"] * 2
    assert [each.sites for each in result.warning_details if each.code == "short-follow-up"] == [("young",)]

    again = fed.client.result(fed.wait(fed.client.repeat(study).id).id)
    assert [site.sample_rows for site in again.sites] == [site.sample_rows for site in result.sites]
    for ledger in (fed.site(name).ledger for name in files):
        assert ledger.spent().rho == 0.5
        assert [CURVE in ledger.steps(entry.study) for entry in ledger.entries()] == [True, False]

    rows, about, _ = exported(fed, "staggered")
    known = rows.drop_nulls(about["target"])
    assert len(rows) - len(known) == len(rows.filter((pl.col("event") == 0) & (pl.col("years") < 5)))
    assert "years" not in about["features"]
    # The mean of the two stages' risks by five years.
    assert np.average(known["event by 5"], weights=known["(weight)"]) == pytest.approx(0.568, abs=0.04)
