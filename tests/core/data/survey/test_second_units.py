import numpy as np
import polars as pl
import pytest

from kinscore.data.match.proposal import propose_mapping
from kinscore.data.match.units import split_unit
from kinscore.errors import InputError
from tests.core.data.wards import Seen, ward

ROWS = 300
RANDOM = np.random.default_rng(0)
NORMAL, LOT = RANDOM.normal(size=ROWS), RANDOM.random(ROWS)
WEIGHT = (75 * np.exp(0.15 * NORMAL)).round(1)


def sites(**columns):
    return [
        ward(seed).with_columns(**{name: pl.Series(cells) for name, cells in columns.items()})
        for seed in (1, 2)
    ]


@pytest.mark.parametrize(
    ("name", "values", "other", "share", "units"),
    [
        ("temperature", 37 + NORMAL / 2, lambda c: c * 1.8 + 32, 0.2, "Celsius (°C) and Fahrenheit"),
        ("Temp", 37 + NORMAL / 2, lambda c: c * 1.8 + 32, 0.03, "Celsius (°C) and Fahrenheit"),
        ("height", 170 + 9 * NORMAL, lambda cm: cm / 100, 0.3, "cm and m"),
        ("height", 170 + 9 * NORMAL, lambda cm: cm / 2.54, 0.4, "cm and inch"),
        ("glucose", 110 * np.exp(NORMAL / 4), lambda mg: mg / 18.016, 0.1, "mg/dL and mmol/L"),
        ("creatinine", np.exp(NORMAL / 3), lambda mg: mg * 88.4017, 0.25, "mg/dL and umol/L"),
    ],
)
def test_two_units_far_apart_are_converted_and_named(name, values, other, share, units):
    found = Seen(*sites(**{name: np.where(share > LOT, other(values), values)}))
    found.assert_same(Seen(*sites(**{name: values})), tolerance=0.01)
    assert f'Column "{name}": It seems to hold two units, {units}' in found.guesses


@pytest.mark.parametrize(
    "columns",
    [
        {
            "weight": np.where(LOT < 0.3, WEIGHT / 0.45359237, WEIGHT),
            "weight_unit": np.where(LOT < 0.3, "lb", "kg"),
        },
        {"weight": np.where(LOT < 0.8, WEIGHT / 0.45359237, WEIGHT), "in": np.where(LOT < 0.8, "lbs", "KG")},
        {
            "units": np.where(LOT < 0.5, "lb", "kg"),
            "weight": np.where(LOT < 0.5, WEIGHT / 0.45359237, WEIGHT),
        },
        {
            "weight": [
                f"{kg / 0.45359237} lb" if lot < 0.3 else f"{kg}kg"
                for kg, lot in zip(WEIGHT, LOT, strict=True)
            ]
        },
    ],
)
def test_units_that_a_column_or_the_cells_name_are_converted(columns, read):
    found, clean = Seen(*sites(**columns)), Seen(*sites(weight=WEIGHT))
    found.assert_same(clean, tolerance=1e-4)
    proposal = propose_mapping("a", sites(**columns)[0], clean.schema)
    assert [question.entry for question in proposal.questions] == ["weight"]
    mapped = read(sites(**columns)[0], clean.schema, proposal.mapping.settled().to_toml())
    np.testing.assert_allclose(mapped.x, clean.x[:ROWS], atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"weight": np.where(LOT < 0.3, WEIGHT * 2.2, WEIGHT)}, "two units, kg and lb.*overlap"),
        ({"spo2": np.where(LOT < 0.3, 0.01, 1) * (94 + 2 * NORMAL)}, "two units, percent and ones"),
        ({"lab": np.where(LOT < 0.1, 37, 1) * WEIGHT}, "two groups far apart"),
        ({"dose": WEIGHT, "dose_unit": np.where(LOT < 0.3, "kg", "IU")}, 'are in "IU", "kg"'),
    ],
)
def test_a_mix_that_cannot_be_undone_for_sure_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        Seen(*sites(**columns))


def test_a_site_that_has_only_the_other_unit_is_refused():
    fever = 37 + NORMAL / 2
    mixed, fahrenheit = (
        sites(temp=np.where(LOT < 0.2, fever * 1.8 + 32, fever))[0],
        sites(temp=fever * 1.8 + 32)[1],
    )
    with pytest.raises(InputError, match=r'b: Column "temp": Its numbers fit the unit from which a is'):
        Seen(mixed, fahrenheit)


@pytest.mark.parametrize(
    "columns",
    [
        {"fee": WEIGHT, "billed": np.where(LOT < 0.5, "month", "year")},
        {"weight": WEIGHT, "sex": np.where(LOT < 0.5, "F", "M"), "unit": np.where(LOT < 0.5, "MICU", "SICU")},
        {"weight": np.where(LOT < 0.5, 62, 85) * np.exp(0.13 * NORMAL)},
        {"income": np.exp(10 + 2 * NORMAL)},
    ],
)
def test_real_groups_are_no_units(columns):
    found = Seen(*sites(**columns))
    assert not found.guesses and columns.keys() <= found.schema.columns.keys()


def test_a_letter_is_a_unit_only_after_a_measurement_that_has_it():
    names = [
        "LDL_C",
        "hep_c",
        "vitamin_k",
        "factor_f",
        "check_in",
        "temp_c",
        "height_m",
        "height_in",
        "fee_k",
    ]
    assert [split_unit(name)[1] for name in names] == [None] * 5 + ["degC", "m", "inch", "thousand"]
