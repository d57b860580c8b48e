import pytest

from kinscore.data.sources.grids import grid
from kinscore.errors import InputError

SCHEMA = (
    'identifier = "who"\n{}\nlabel = {{ name = "y", classes = [0, 1] }}\ncolumns.x = {{ low = 0, high = 9 }}'
)
VISITS = """who,seen,x,y
a,2023-05-01,1,0
b,2024-03-01 4:30 PM,2,0
a,2022-01-01,3,1
b,2024-03-01 09:00,4,1
a,,5,0
b,2025-01-01,99,
c,2021-01-01,7,0
"""


@pytest.mark.parametrize(
    ("in_schema", "in_mapping", "kept"),
    [
        ("", "", [1, 2, 7]),
        ('keep = "latest"', "", [4, 5, 7]),
        ("", 'keep = "latest"', [4, 5, 7]),
        ('keep = "latest"', 'keep = "first"', [1, 2, 7]),
        ('dated_by = "seen"', "", [3, 4, 7]),
        ('keep = "latest"\ndated_by = "when"', 'columns.when.name = "seen"', [1, 2, 7]),
        ('keep = "latest"', 'dated_by = "x"', [4, 5, 7]),
    ],
)
def test_each_person_s_first_or_latest_usable_row_is_kept(
    in_schema, in_mapping, kept, read, saved, monkeypatch
):
    monkeypatch.setattr(grid, "MOST_CELLS", 8)
    found = read(saved(VISITS), SCHEMA.format(in_schema), in_mapping)
    assert found.x[:, 0].tolist() == kept
    assert found.position == [x - 1 for x in kept]
    assert "left out 3 rows of people already seen" in found.warnings
    assert found.dataset.altered_share == 0


def test_choosing_a_row_needs_an_identifier(read, saved):
    with pytest.raises(InputError, match='names no "identifier"'):
        read(saved(VISITS), "columns.x = { low = 0, high = 9 }", 'keep = "latest"')
    with pytest.raises(InputError, match='need an "identifier"'):
        read(saved(VISITS), 'keep = "latest"\ncolumns.x = { low = 0, high = 9 }')


def test_identifiers_that_differ_only_in_zeros_are_one_person_and_that_is_told(read, saved):
    found = read(saved("who,x,y\n7,1,0\n007,2,0\n8,3,1\n"), SCHEMA.format(""))
    assert found.x[:, 0].tolist() == [1, 3]
    assert '"7", "007" count as one person' in found.warnings


def test_a_site_may_name_its_own_identifier_of_one_column_or_several(read, saved):
    path, schema = saved("ward,bed,x\na,1,1\na,1,2\nb,1,3\n,2,4\n,,5\n"), "columns.x = { low = 0, high = 9 }"
    assert read(path, schema, 'identifier = "bed"').x[:, 0].tolist() == [1, 4]
    assert read(path, schema, 'identifier = ["ward", "bed"]\nkeep = "latest"').x[:, 0].tolist() == [2, 3, 4]
    assert len(read(path, f'identifier = "mrn"\n{schema}', "columns.mrn.absent = true").x) == 5
