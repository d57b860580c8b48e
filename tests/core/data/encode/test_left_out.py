import numpy as np
import polars as pl
import pytest

from kinscore.errors import InputError

ROWS = 300
RANDOM = np.random.default_rng(0)
DIED, LOT = RANDOM.random(ROWS) < 0.3, RANDOM.random(ROWS)
AGE = "\ncolumns.age = { low = 0, high = 100 }"
TIMED = 'label = { name = "died", event = 1, censored = 0, time = "days", horizon = 365 }' + AGE
CLASSES = 'label = { name = "died", classes = ["N", "Y"] }' + AGE


def ward(**columns):
    return pl.DataFrame({"age": np.arange(ROWS) % 70, "died": DIED * 1} | columns)


@pytest.mark.parametrize(
    ("blank", "told"),
    [(~DIED, '100% of the rows whose "died" is "0"'), (DIED & (LOT < 0.7), '"died" is "1"')],
)
def test_a_time_that_one_outcome_lacks_is_refused_with_that_cause(blank, told, read):
    with pytest.raises(InputError, match=f'column "days": .*{told} are without a time'):
        read(ward(days=np.where(blank, np.nan, 200)), TIMED)


def test_times_that_are_lost_at_random_or_stated_are_no_fault(read):
    assert len(read(ward(days=np.where(LOT < 0.5, np.nan, 200)), TIMED).y) == (LOT >= 0.5).sum()
    stated = read(ward(days=[200 if died else None for died in DIED]), TIMED, 'columns.days.values."" = 400')
    assert stated.y == DIED.tolist()


def test_an_identifier_that_one_outcome_lacks_is_refused(read):
    frame = ward(died=np.where(DIED, "Y", "N"), mrn=np.where(DIED, np.nan, np.arange(ROWS)))
    with pytest.raises(InputError, match='"Y" are without an identifier'):
        read(frame, CLASSES, 'identifier = "mrn"')


def test_a_label_of_one_class_or_blank_is_read_only_as_the_mapping_says(read):
    frame = ward(died=["Y" if died else None for died in DIED])
    with pytest.raises(InputError, match='Does blank mean "N"'):
        read(frame, CLASSES)
    assert read(frame, CLASSES, 'columns.died.values."" = "N"').y == DIED.tolist()
    assert read(frame, CLASSES, 'columns.died.missing = [""]').y == [1] * DIED.sum()


def test_a_time_of_zero_for_every_censored_row_is_no_time(read):
    with pytest.raises(InputError, match="are without a time above 0"):
        read(ward(days=200 * DIED), TIMED)
