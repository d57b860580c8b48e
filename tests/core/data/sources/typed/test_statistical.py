import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from kinscore.data.sources.typed import statistical
from kinscore.errors import InputError

FRAME = pd.DataFrame({"age": [61.5, np.nan, 47, 80], "sex": [1, 2, 2, 1], "dead": [0, 1, 0, 1]})
LABELS = {"sex": {1: "male", 2: "female"}, "dead": {0: "No", 1: "Yes"}, "age": {80: "80 or over"}}
X = [[61.5, 1, 0], [np.nan, 0, 1], [47, 0, 1], [80, 1, 0]]
WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given: pyreadstat.write_sav(*given, compress=True),
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "old.dta": lambda frame, path: frame.to_stata(path, version=114, write_index=False),
}


def schema(sexes="[1, 2]", classes="[0, 1]"):
    return f"""
    label = {{ name = "dead", classes = {classes} }}
    columns = {{ age = {{ low = 0, high = 110 }}, sex = {{ categories = {sexes} }} }}
    """


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_gives_its_rows_in_pieces_and_is_refused_if_cut_off(ending, read, tmp_path, monkeypatch):
    path = tmp_path / f"site.{ending}"
    WRITERS[ending](pd.concat([FRAME] * 10), path)
    monkeypatch.setattr(statistical, "batch_rows", lambda _: 5)
    found = read(path, schema())
    np.testing.assert_array_equal(found.x, X * 10)
    assert found.y == [0, 1] * 20
    path.write_bytes(path.read_bytes()[:-101])
    with pytest.raises(InputError, match=rf"site\.{ending} (is cut off|cannot be read)"):
        read(path, schema())


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_a_schema_may_list_the_codes_or_their_labels(ending, read, drafted, tmp_path):
    path = tmp_path / f"site.{ending}"
    WRITERS[ending](pd.concat([FRAME] * 10), path, variable_value_labels=LABELS)
    for listed in (schema(), schema('["Male", "Female"]', '["no", "yes"]')):
        found = read(path, listed)
        np.testing.assert_array_equal(found.x, X * 10)
        assert found.y == [0, 1] * 20
    recoded = read(path, schema('["male", "female"]'), 'columns.sex.values = { 1 = "female", 2 = "male" }')
    assert recoded.x[0, 1:].tolist() == [0, 1]
    draft, _ = drafted(path, label="dead")
    assert (draft.label.classes, draft.columns["sex"].categories) == (("No", "Yes"), ("female", "male"))
    assert draft.columns["age"].kind == "number"
    WRITERS[ending](pd.concat([FRAME] * 10), path, variable_value_labels={"sex": {1: "female", 2: "male"}})
    assert read(path, schema()).dataset.fingerprint != found.dataset.fingerprint


def test_what_a_file_declares_as_missing_is_missing(read, tmp_path):
    pyreadstat.write_sav(
        FRAME.fillna(997), tmp_path / "a.sav", missing_ranges={"age": [{"lo": 990, "hi": 999}]}
    )
    lettered = FRAME.astype({"age": object}).fillna("b")
    pyreadstat.write_dta(lettered, tmp_path / "a.dta", missing_user_values={"age": ["b"]})
    pyreadstat.write_dta(FRAME.fillna(-9), tmp_path / "b.dta", variable_value_labels={"age": {-9: "Unknown"}})
    for name in ("a.sav", "a.dta", "b.dta"):
        np.testing.assert_array_equal(read(tmp_path / name, schema()).x, X)


def test_a_date_is_a_date_and_one_out_of_range_matters_only_if_wanted(read, tmp_path):
    frame = pd.DataFrame({"seen": [datetime.date(1970, 1, 11)] * 2, "far": [1e15] * 2})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"far": "%td"})
    rule = '{ kind = "date", low = 1970-01-01, high = 2030-01-01 }'
    assert read(tmp_path / "a.dta", f"columns.seen = {rule}").x.tolist() == [[10], [10]]
    with pytest.raises(InputError, match='column "far" cannot be read'):
        read(tmp_path / "a.dta", f"columns.far = {rule}")


def test_sas_takes_its_value_labels_from_a_catalogue_beside_it(read, tmp_path, monkeypatch):
    pyreadstat.write_sas7bdat(FRAME, tmp_path / "a.sas7bdat", variable_format={"sex": "SEXF"})
    # Only SAS itself writes a catalogue, so its reader is replaced.
    (tmp_path / "formats.sas7bcat").touch()
    about = pyreadstat.metadata_container(value_labels={"SEXF": {1.0: "male", 2.0: "female"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, **_: ({}, about))
    np.testing.assert_array_equal(read(tmp_path / "a.sas7bdat", schema('["male", "female"]')).x, X)
