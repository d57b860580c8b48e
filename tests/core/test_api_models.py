import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

import kinscore
from kinscore import InputError, SiteMapping
from kinscore.privacy.noise import rehearsal

SCORE = {"intercept": -4, "coefficients": {"age": 0.05, "sex": {"male": 0.7}, "smokes": 0.5}}


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(20, 90, 400)})
    for name, values in (
        ("sex", ["female", "male"]),
        ("smokes", ["no", "yes"]),
        ("ward", ["A", "b", "B ", ""]),
    ):
        table[name] = random.choice(values, 400)
    table["odds"] = -4 + 0.05 * table.age + 0.7 * (table.sex == "male") + 0.5 * (table.smokes == "yes")
    table["died"] = np.where(random.random(400) < expit(table.odds), "yes", "no")
    return table


def test_a_score_written_by_hand_predicts_each_row_in_order(people, tmp_path):
    (tmp_path / "score.json").write_text(json.dumps(SCORE | {"link": "logit", "label": "died"}))
    people.iloc[:, ::-1].to_csv(tmp_path / "all.csv", index=False)
    for data in (people, people.drop(columns="died"), people.assign(died=None), tmp_path / "all.csv"):
        with pytest.warns(match='taken as "other". They are such as "female"'):
            predicted = kinscore.predict(tmp_path / "score.json", data)
        assert predicted[:, 1] == pytest.approx(expit(people.odds))


@pytest.mark.filterwarnings("ignore")
def test_one_row_and_a_mapping_are_enough(people):
    months = people.assign(months=people.age * 12).drop(columns="age")[:2]
    mapping = SiteMapping(columns={"age": {"name": "months", "scale": 1 / 12}})
    assert kinscore.predict(SCORE, months, mapping) == pytest.approx(people.odds[:2])


def test_an_empty_cell_has_no_prediction_unless_the_model_says_what_it_adds():
    rows, model = pd.DataFrame({"age": [10, None, 30]}), {"coefficients": {"age": 2}}
    with pytest.warns(match='no prediction for 1 row with an empty cell in "age"'):
        assert kinscore.predict(model, rows) == pytest.approx([20, np.nan, 60], nan_ok=True)
    assert kinscore.predict(model | {"missing": {"age": 7}}, rows) == pytest.approx([20, 7, 60])


def test_a_category_that_no_row_has_is_pointed_out(people):
    found = kinscore.validate(SCORE, people.replace({"male": "M"}), label="died")
    assert any('no row has "sex=male"' in text for text in found.warnings)


def test_figures_are_scikit_learns_overall_and_by_subgroup(people):
    found = kinscore.validate(SCORE, people, by="ward", label="died")
    assert found.outcome == "yes" and "log odds" in found.warnings[0]
    wards = people.ward.str.strip().str.lower()
    assert [name.lower() for name in found.groups] == ["a", "b", "(empty)"]
    for figures, rows in zip(
        (found, *found.groups.values()), (people, *(people[wards == w] for w in ("a", "b", ""))), strict=True
    ):
        died, risks = rows.died == "yes", expit(rows.odds)
        assert figures.auc == pytest.approx(roc_auc_score(died, risks))
        assert figures.brier == pytest.approx(brier_score_loss(died, risks))
        assert figures.observed_over_expected == pytest.approx(died.sum() / risks.sum())
        slope = LogisticRegression(C=1e9, tol=1e-8).fit(rows[["odds"]], died).coef_[0, 0]
        assert figures.calibration_slope == pytest.approx(slope, rel=1e-4)


def test_subgroups_follow_their_rows_past_those_without_a_label(people):
    rows = people.assign(value=(people.odds + people.index % 97 / 40).where(people.index % 5 > 0))
    found = kinscore.validate(SCORE | {"label": "value"}, rows, by="age")
    assert sum(group.rows for group in found.groups.values()) == found.rows == 320
    for name, group in found.groups.items():
        part = rows[rows.age.between(*map(int, name.split(" to ")))].dropna(subset="value")
        assert group.r2 == pytest.approx(r2_score(part.value, part.odds))


def test_a_cox_score_is_well_calibrated_on_its_own_censored_population():
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    time, end = random.exponential(np.exp(1 - x)), random.exponential(1.5, 6000)
    rows = pd.DataFrame({"x": x, "years": np.minimum(time, end), "status": time <= end})
    model = {"link": "cloglog", "intercept": -1, "coefficients": {"x": 1}}
    found = kinscore.validate(model, rows, label="status", time="years", horizon=1)
    assert found.censored > 2000
    assert (found.observed_over_expected, found.calibration_slope) == pytest.approx((1, 1), abs=0.06)


@pytest.mark.parametrize(
    ("model", "asked", "cause"),
    [
        (SCORE, {}, "Give --label"),
        (SCORE | {"label": "died"}, {"label": "sex"}, 'has the label "died"'),
        (SCORE | {"label": "died"}, {"by": "wardd"}, 'Did you mean "ward"'),
        ({"coefficients": {"agee": 1}, "label": "died"}, {}, 'no column "agee"'),
        (None, {}, "no model"),
    ],
)
def test_what_is_wrong_is_named(people, model, asked, cause):
    with pytest.raises(InputError, match=cause):
        kinscore.validate(model, people, **asked)


def wards(seed, rows):
    """With gaps, a rare ward, and every kind of outcome."""
    rng = np.random.default_rng(seed)
    age, ward = (
        rng.normal(60, 12, rows).round(),
        rng.choice(["east", "north", "west"], rows, p=[0.6, 0.36, 0.04]),
    )
    lactate = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(2, 0.5, rows).round(2))
    risk = 0.06 * (age - 60) + 0.8 * (ward == "north") + np.nan_to_num(lactate - 2, nan=-0.7)
    until, followed = rng.exponential(400 * np.exp(-risk)), rng.uniform(100, 1500, rows)
    features = pl.DataFrame({"age": age, "ward": ward, "lactate": lactate}).fill_nan(None)
    grade = np.array(["low", "mid", "top"])[np.digitize(risk + rng.logistic(size=rows), [-0.5, 1])]
    return {
        "grade": features.with_columns(grade=grade),
        "dose": features.with_columns(dose=(50 + 8 * risk + rng.normal(0, 5, rows)).round(1)),
        "died": features.with_columns(
            died=(until < followed).astype(int), days=np.minimum(until, followed).round() + 1
        ),
    }


@pytest.mark.parametrize(
    ("label", "timed"), [("grade", {}), ("dose", {}), ("died", {"time": "days", "horizon": 365})]
)
def test_a_studys_model_is_calibrated_on_new_rows_and_refuses_its_own(label, timed, tmp_path):
    sites = {"own": wards(0, 500)[label], "peer": wards(1, 3000)[label]}
    with rehearsal(0):
        site = kinscore.simulate(sites, label, rows=20, **timed).sites[0]
    (tmp_path / "model.json").write_text(site.model.to_json())
    for model in (tmp_path / "model.json", site.shared_model):
        found = kinscore.validate(model, wards(2, 4000)[label])
        for each in [found.classes["top"]] if found.classes else [found]:
            assert each.calibration_slope == pytest.approx(1, abs=0.2)
            assert (
                each.r2 > 0.65
                if label == "dose"
                else each.observed_over_expected == pytest.approx(1, abs=0.1)
            )
    assert kinscore.predict(site.model, sites["peer"].select("lactate", "ward", "age")).shape[0] == 3000
    with pytest.raises(InputError, match="rows that this model was fitted to"):
        kinscore.validate(site.model, sites["own"].reverse())
