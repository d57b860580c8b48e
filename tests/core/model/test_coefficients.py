import json

import numpy as np
import pytest
from scipy.special import expit, softmax

from kinscore import InputError, Model, Schema

COLUMNS = {
    "age": {"low": 0, "high": 100, "optional": True},
    "dose": {"low": 0, "high": 10},
    "ward": {"categories": ["a", "b=1"], "other": True, "optional": True},
}
# age, age missing, dose, ward a, ward b=1, another ward, ward missing
X = np.array(
    [[95, 0, 2, 1, 0, 0, 0], [np.nan, 1, np.nan, 0, 1, 0, 0], [30, 0, 1, 0, 0, 1, 0], [40, 0, 3, 0, 0, 0, 1]]
)
AS_FITTED = np.array(
    [[80, 0, 2, 1, 0, 0, 0], [50, 1, 4, 0, 1, 0, 0], [30, 0, 1, 0, 0, 1, 0], [40, 0, 3, 0, 0, 0, 1]]
)


@pytest.mark.parametrize(
    ("label", "sums", "link"),
    [
        ({"low": -99, "high": 99}, 1, lambda total: total[:, 0]),
        ({"classes": ["n", "y"]}, 1, lambda total: np.hstack([expit(-total), expit(total)])),
        ({"classes": ["x", "y", "z"]}, 3, lambda total: softmax(total, axis=1)),
    ],
)
def test_a_saved_model_predicts_what_its_encoded_coefficients_do(label, sums, link, tmp_path):
    layout = Schema(columns=COLUMNS, label={"name": "y", **label}).layout()
    slopes, intercept = np.split(np.random.default_rng(0).normal(0, 0.05, (8, sums)), [7])
    fill = np.array([50, 0, 4, 0, 0, 0, 0])
    model = Model.from_encoded(
        layout, intercept, slopes, fill=fill, high=np.full(7, 80), covered_by_rho=False
    )
    (tmp_path / "m.json").write_text(model.to_json())
    assert Model.load(tmp_path / "m.json") == model
    assert model.predict_encoded(layout, X) == pytest.approx(link(intercept + AS_FITTED @ slopes))
    assert "outside rho" in model.note


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"coefficients": {"age": 1,}}', "not a model in JSON"),
        ('{"coefficients": {"age": 1, "age": 2}}', '"age" stands twice'),
        ("[1]", 'no "coefficients"'),
        ('{"coefficients": {"age": NaN}}', "finite"),
        (json.dumps({"coefficients": {"age": 1}, "intercpt": 2}), "intercpt"),
        (json.dumps({"coefficients": {"age": 1}, "classes": [1, 2, 3]}), "a list of 3 numbers"),
        (json.dumps({"coefficients": {"age": 1}, "missing": {"aeg": 2}}), '"aeg" under "missing"'),
    ],
)
def test_a_wrong_file_is_told_with_its_cause(text, cause, tmp_path):
    (tmp_path / "m.json").write_text(text, encoding="utf-8-sig")
    with pytest.raises(InputError, match=f"m.json.*{cause}"):
        Model.load(tmp_path / "m.json")
