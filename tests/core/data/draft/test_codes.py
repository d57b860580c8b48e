"""Numbers that are not amounts."""

import numpy as np
import polars as pl
import pytest

from kinscore.data.match.proposal import propose_mapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError
from tests.core.data.wards import Seen, ward

ROWS = 300
RANDOM = np.random.default_rng(0)
THREE, LOT, NORMAL = RANDOM.choice(3, ROWS, p=[0.6, 0.3, 0.1]), RANDOM.random(ROWS), RANDOM.normal(size=ROWS)


def seen(name, cells):
    return Seen(*(ward(seed).with_columns(pl.Series(name, cells)) for seed in (1, 2)))


@pytest.mark.parametrize(
    ("name", "codes", "is_asked"),
    [
        ("gender_concept_id", (0, 8507, 8532), False),
        ("admission_type_id", (1, 2, 3), False),
        ("gender", (0, 8507, 8532), True),
        ("ethnicity", (0, 38003563, 38003564), True),
        ("ward", (101, 245, 371), True),
    ],
)
def test_codes_are_categories(name, codes, is_asked):
    found = seen(name, np.array(codes)[THREE])
    found.assert_same(seen(name, np.array(["a", "b", "c"])[THREE]))
    assert ("as codes do" in found.guesses) == is_asked


def test_concept_ids_are_categories_however_many():
    ids = 4_000_000 + 1013 * np.where(LOT < 0.55, THREE, np.arange(ROWS))
    assert len(seen("condition_concept_id", ids).schema.columns["condition_concept_id"].categories) == 3


@pytest.mark.parametrize("values", [(250, 500, 1000), (1998, 2004, 2019), (128, 256, 1024), (125, 133, 147)])
def test_a_few_amounts_stay_amounts(values):
    found = seen("x", np.array(values)[THREE])
    assert (found.schema.columns["x"].kind, found.guesses) == ("number", "")


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (700 + 60 * NORMAL, [1111]),
        (700 + 60 * NORMAL, [1111, 7777, 8888]),
        (120 + 15 * NORMAL, [222]),
        (60 + 12 * NORMAL, [999, 111]),
        (85 + 20 * NORMAL, [99]),
        (1000 + 400 * NORMAL, [999]),
    ],
)
def test_a_code_near_or_among_the_real_values_is_taken_as_missing_and_named(values, codes):
    cells = np.where(LOT < 0.2, np.resize(codes, ROWS), values.round())
    found = seen("x", cells)
    found.assert_same(seen("x", np.where(np.isin(cells, codes), np.nan, cells)))
    assert str(codes[0]) in found.guesses


@pytest.mark.parametrize("longest", [12, 85, 100])
def test_one_cell_never_decides_in_silence_how_others_are_read(longest):
    stay = np.where(LOT < 0.1, 99, np.arange(ROWS) * 7 % 69 + 1)
    stay[0], schema = longest, Schema.from_toml("columns.stay = { low = 0, high = 100 }", "")
    proposal = propose_mapping("a", pl.DataFrame({"stay": stay}), schema)
    assert proposal.mapping.of("stay").missing == ("99",) and "99" in str(*proposal.questions)


def test_no_column_drops_out_without_a_question():
    assert "1000 stands apart" in seen("x", np.where(LOT < 0.1, 1000, 700 + 50 * NORMAL).round()).guesses
    with pytest.raises(InputError, match="4321 stands apart"):
        seen("x", np.where(LOT < 0.1, 4321, 60 + 12 * NORMAL))
    assert (
        '"x": It is left out'
        in seen("x", [f"{at * 7}" if at % 2 else f"see {at}" for at in range(ROWS)]).guesses
    )
