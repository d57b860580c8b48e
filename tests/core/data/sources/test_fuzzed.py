"""What fuzzing found."""

from pathlib import Path

import pytest

from kinscore.errors import InputError
from tests import fuzzing

SAMPLES = Path(__file__).parent / "samples"


def test_a_column_without_a_name_is_damage(tmp_path):
    with pytest.raises(InputError, match="a column has no name"):
        fuzzing.binary(tmp_path, (SAMPLES / "nameless-column.sav").read_bytes())


@pytest.mark.parametrize("sheet", [b"\0\1\x09\5\4\1\0\0\0", b'<c r="A0"><v>1</v></c><c r="A9"><v>1</v></c>'])
def test_a_damaged_sheet_is_as_large_without_its_empty_rows_as_was_measured(sheet, tmp_path):
    fuzzing.extent(tmp_path, sheet)
