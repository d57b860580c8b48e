import numpy as np

from kinscore.model.fitted_rows import FittedRows


def test_fitted_rows_are_known_shuffled_cut_or_among_others():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 3))
    fitted = FittedRows.of([rows[100:150], rows[150:300]])
    for seen in (random.permutation(rows[100:300]), rows, rows[200:240], np.asfortranarray(rows[100:300])):
        assert fitted.overlap([seen])
    assert not fitted.overlap([rows[:100], rows[300:]])


def test_other_people_with_equal_values_are_not_taken_for_them():
    rows = np.sort(np.random.default_rng(0).integers(0, 3, (2, 2000, 1)), axis=1).astype(float)
    assert not FittedRows.of([rows[0]]).overlap([rows[1]])
