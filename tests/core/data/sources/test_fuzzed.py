"""What fuzzing found."""

from pathlib import Path

import pytest

from kinscore.errors import InputError
from tests import fuzzing

SAMPLES = Path(__file__).parent / "samples"


def test_a_column_without_a_name_is_damage(tmp_path):
    with pytest.raises(InputError, match="a column has no name"):
        fuzzing.binary(tmp_path, (SAMPLES / "nameless-column.sav").read_bytes())
