import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinscore
from kinscore.data.dataset import open_dataset
from kinscore.data.schema import Schema
from kinscore.errors import InputError, ProtocolError
from kinscore.privacy import noise
from kinscore.privacy.censoring import Curve, at_horizon
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.study import local, steps

SCHEMA = Schema.from_toml(
    """
    label = { name = "event", event = 1, censored = 0, time = "years", horizon = 5 }
    columns = { age = { low = -4, high = 4 }, stage = { low = 0, high = 1 } }
    """,
    "schema.toml",
)
TIMED = {"label": "event", "time": "years", "horizon": 5}


def cohort(seed, rows=1500, ends=(20, 20), effect=1.0):
    """Events at a rate of 0.1 a year at stage 0, and e^effect times that at stage 1."""
    rng = np.random.default_rng(seed)
    stage, end = rng.integers(2, size=rows), rng.uniform(*ends, rows)
    years = rng.exponential(10 / np.exp(effect * stage if effect > 0 else effect * (stage - 1)))
    age = rng.normal(size=rows).clip(-4, 4)
    return pl.DataFrame({"age": age, "stage": stage, "years": np.minimum(years, end), "event": years <= end})


def opened(frame):
    return open_dataset("site", frame, SCHEMA)


def rows_of(dataset):
    return np.array([row for batch in dataset.batches() for row in np.column_stack([batch.x, batch.y])])


def test_without_noise_the_chances_are_kaplan_and_meiers():
    # Censored at 1 (1 of 6 at risk) and at 3 (1 of 3, as the event at 3 comes first): G(5) = 5/6 * 2/3.
    frame = pl.DataFrame({"years": [1, 2, 3, 3, 5, 9], "event": [0, 1, 1, 0, 0, 1]}).with_columns(
        age=0, stage=0
    )
    curve = steps.release_curve(opened(frame), local.OPEN)
    cells = len(curve.events)
    assert curve.chances[[0, 2 * cells // 5, 3 * cells // 5, -1]] == pytest.approx([5 / 9, 2 / 3, 2 / 3, 1])
    assert (curve.reach, curve.kept) == (1, round(6 * 5 / 9))


def test_rows_that_all_reach_the_horizon_are_all_kept():
    dataset = opened(cohort(0, 200, ends=(5, 5)))
    assert np.array_equal(rows_of(local.with_known_classes(dataset, local.OPEN)), rows_of(dataset))


@pytest.mark.parametrize("rho", [math.inf, 0.5])
def test_the_kept_rows_have_each_stages_true_risk(rho):
    dataset = opened(cohort(1, 30_000, ends=(0, 8)))
    kept = rows_of(local.with_known_classes(dataset, Settings(rho=rho)))
    risks = [kept[kept[:, 1] == stage, 2].mean() for stage in (0, 1)]
    assert risks == pytest.approx(1 - np.exp(-0.5 * np.array([1, math.e])), abs=0.03)
    assert len(kept) == pytest.approx(30_000 * 3 / 8, rel=0.04)


def test_without_noise_order_and_units_do_not_change_the_result():
    sites = {"a": cohort(2, 200), "b": cohort(3, 300, ends=(1, 9))}
    months = {name: site.reverse().with_columns(pl.col("years") * 12) for name, site in sites.items()}
    one, other = kinscore.compare(sites, **TIMED), kinscore.compare(months, **TIMED | {"horizon": 60})
    assert one.pairs[0].score == pytest.approx(other.pairs[0].score, abs=1e-6)


# Few distinct values, some of them all but equal, so that rows share lots if they ever could.
ROW = st.tuples(
    st.sampled_from([0.0, 1e-12, 1.0]),
    st.integers(0, 1),
    st.sampled_from([0.0, 1.0, 4.0, 5.0, 7.0]),
    st.booleans(),
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(ROW, min_size=40, max_size=40), ROW, st.integers(0, 39), st.integers(1, 30))
def test_one_person_adds_removes_or_replaces_at_most_one_kept_row(rows, other, place, censored):
    curve = Curve(np.array([4.0, 4]), np.full(2, censored / 2), 40, 0.1)

    def kept(people):
        dataset = opened(pl.DataFrame(people, schema=["age", "stage", "years", "event"], orient="row"))
        return Counter(map(tuple, rows_of(at_horizon(dataset, curve))))

    before, added = kept(rows), kept([*rows[:place], other, *rows[place:]])
    replaced = kept([*rows[1 : place + 1], other, *rows[place + 1 :]])
    assert not before - added and (added - before).total() <= 1
    assert max((before - replaced).total(), (replaced - before).total()) <= 1


def test_noise_does_not_hide_that_follow_up_is_too_short():
    with noise.rehearsal(0):
        curve = steps.release_curve(opened(cohort(5, ends=(2, 2))), Settings())
    assert 0.2 <= curve.reach <= 0.4


def test_unequal_follow_up_is_no_conflict_but_a_reversed_risk_is():
    sites = {
        "long": cohort(6),
        "staggered": cohort(7, ends=(1, 9)),
        "reversed": cohort(8, ends=(1, 9), effect=-1),
        "young": cohort(9, ends=(2, 2)),
    }
    result = kinscore.compare(sites, **TIMED, rows=300)
    pairs = {pair.b: pair for pair in result.pairs if pair.a == "long"}
    assert pairs["staggered"].verdict == "pool"
    assert pairs["reversed"].verdict in ("personalise", "separate")
    young = pairs["young"]
    assert (young.verdict, young.pooling_loss, young.swapped_classes) == ("inconclusive", None, None)
    assert result.sites[3].forecast is None
    assert {name for each in result.sites[0].forecast.options for name in each.partners} == {
        "staggered",
        "reversed",
    }
    assert "Follow-up at young is too short" in young.advice
    assert [each.sites for each in result.warning_details if each.code == "short-follow-up"] == [("young",)]
    assert [(site.rows, site.class_mix is None) for site in result.sites] == [(1500, False)] * 3 + [
        (1500, True)
    ]


def test_a_method_without_a_verdict_refuses_short_follow_up():
    with pytest.raises(InputError, match="b: follow-up is too short"):
        kinscore.compare({"a": cohort(0, 50), "b": cohort(1, 50, ends=(2, 2))}, **TIMED, method="kl")


def test_a_summary_carries_its_follow_up_and_refuses_an_impossible_one():
    (site,) = local.prepare([opened(cohort(0, 100, ends=(1, 9)))], local.OPEN)
    arrays, layout = site.summary.to_arrays(), site.frame.layout
    assert Summary.from_arrays(arrays, layout).follow_up == site.summary.follow_up
    with pytest.raises(ProtocolError, match="follow-up is out of range"):
        Summary.from_arrays({**arrays, "follow_up": np.array([10.0, 1])}, layout)
