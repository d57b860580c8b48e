import polars as pl
import pytest

from kinscore.errors import InputError

WEIGHT = "columns.weight = { low = 0, high = 200000, optional = true }"
POUNDS = 'unit = "kg"\nscale = 1000\nmissing = [999]\n'


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"weight": ["70 kg", "200 LB", "999 lb", "80"]}, 'other_units = [{ unit = "lb", scale = 0.45 }]'),
        (
            {"weight": [70.0, 200, 999, 80], "uom": ["kg", "lbs", "lb", None]},
            'unit_column = "uom"\nother_units = [{ unit = "lb", scale = 0.45 }]',
        ),
        ({"weight": [70, 200, 999, 80]}, "other_units = [{ above = 120, scale = 0.45 }]"),
    ],
)
def test_a_second_unit_is_converted_before_the_column_s_scale(columns, keys, read):
    found = read(pl.DataFrame(columns), WEIGHT, f"[columns.weight]\n{POUNDS}{keys}")
    assert found.x[[0, 1, 3], 0] == pytest.approx([70_000, 90_000, 80_000])
    assert found.x[:, 1].tolist() == [0, 0, 1, 0]


def test_a_unit_that_the_mapping_does_not_list_is_refused(read):
    frame = pl.DataFrame({"weight": [70, 11], "uom": ["kg", "stone"]})
    with pytest.raises(InputError, match='"11 stone" carries a unit'):
        read(frame, WEIGHT, f'[columns.weight]\n{POUNDS}unit_column = "uom"')


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        ("412 days", 412),
        ("1 day", 1),
        ("412 days 06:00:00", 412.25),
        ("412 days, 6:00:00", 412.25),
        ("36:00:00", 1.5),
        ("2.5 yrs", 913.125),
        ("1 year 2 mons 3 days", 429.125),
        ("3 Wochen", 21),
        ("P1DT12H", 1.5),
    ],
)
def test_a_length_of_time_is_read_in_the_schema_s_unit(cell, days, read):
    schema = 'columns.time = { low = 0, high = 999, unit = "weeks" }'
    assert read(pl.DataFrame({"time": [cell, "2"]}), schema).x[:, 0] == pytest.approx([days / 7, 2])
