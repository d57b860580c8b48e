import numpy as np
import polars as pl

from kinscore.data.draft.merge import merge
from kinscore.data.schema import Schema

RANDOM = np.random.default_rng(0)
AGE, WEIGHT, LAB = (RANDOM.normal(*each, 100).round(1) for each in ((60, 9), (78, 11), (5, 1)))
FLAG, OTHER = RANDOM.integers(0, 2, (2, 100))


def coded(flags, no, yes):
    return np.where(flags, yes, no)


def test_drafts_under_other_names_and_codes_merge_into_a_schema_that_reads_them_all(drafted, read):
    sites = {
        "died": {"age": AGE, "sex": coded(FLAG, "female", "male"), "smoker": OTHER, "lab": LAB, "died": FLAG},
        "death": {
            "Patient age": AGE,
            "gender": coded(FLAG, "F", "M"),
            "smoking": coded(OTHER, "no", "yes"),
            "lab": LAB,
            "death": coded(FLAG, "N", "Y"),
        },
        "y": {
            "AGE_YRS": AGE,
            "sex": coded(FLAG, "female", "male"),
            "smoker": OTHER,
            "own": WEIGHT,
            "y": FLAG,
        },
    }
    frames = {label: pl.DataFrame(columns) for label, columns in sites.items()}
    merged, conflicts = merge({label: drafted(frame, label=label)[0] for label, frame in frames.items()})
    schema = Schema.from_toml(merged.to_toml(), "")
    assert list(schema.columns) == ["age", "sex", "smoker", "lab"]
    for label, frame in frames.items():
        found, lacks = read(frame, schema), label == "y"
        lab = [np.full(100, np.nan) if lacks else LAB, np.full(100, lacks)]
        np.testing.assert_array_equal(found.x.T, [AGE, 1 - FLAG, FLAG, OTHER, *lab])
        assert found.y == FLAG.tolist()
        assert ('"lab": absent at this site' in found.warnings) == lacks
    for text in (
        'taken to be "death" in death, "y" in y',
        '"lab" is not in y, so it is absent',
        '"own" is not in',
    ):
        assert text in "\n".join(conflicts)
    assert Schema.from_toml(schema.without(["lab", "age"]).unlabelled().to_toml(), "").may_be_absent == ()


def test_a_column_in_another_unit_does_not_stretch_the_bounds(drafted):
    kilograms, pounds = (
        drafted(pl.DataFrame({name: WEIGHT * scale}), no_label=True)[0]
        for name, scale in (("weight_kg", 1), ("weight_lb", 2.2))
    )
    merged, conflicts = merge({"a": kilograms, "b": pounds})
    assert (merged.columns, merged.aliases) == (kilograms.columns, {})
    assert "needs a mapping" in conflicts[0]


def test_codes_that_differ_in_zeros_stay_apart_through_each_site_s_own_draft(drafted):
    drafts = {
        code: drafted(pl.DataFrame({"dx": [code, "4280"] * 50}), no_label=True)[0] for code in ("042", "0042")
    }
    assert merge(drafts)[0].columns["dx"].categories == ("0042", "042", "4280")
