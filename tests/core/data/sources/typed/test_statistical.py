import datetime
import shutil
from pathlib import Path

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


@pytest.mark.parametrize("name", ["a.sas7bcat", "FORMATS.SAS7BCAT", "study.sas7bcat"])
@pytest.mark.parametrize(
    ("ending", "declared"), [("sas7bdat", "SEXF"), ("sas7bdat", "SEXF8."), ("xpt", "SEXF.")]
)
def test_sas_takes_its_value_labels_from_a_catalogue_beside_it(name, ending, declared, read, tmp_path):
    """ReadStat wrote the catalogue. Its format SEXF has 1 for "male" and 2 for "female"."""
    WRITERS[ending](FRAME, tmp_path / f"a.{ending}", variable_format={"sex": declared})
    shutil.copy(Path(__file__).parents[1] / "samples" / "formats.sas7bcat", tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / f"a.{ending}", schema('["male", "female"]')).x, X)


DAYS = (datetime.date(2023, 7, 1) - datetime.date(1960, 1, 1)).days
SECONDS_OF_SPSS = (datetime.date(2023, 7, 1) - datetime.date(1582, 10, 14)).days * 86400
FIRST_OF_JULY = {
    "sas7bdat": dict.fromkeys(
        ["DATE9.", "MONYY7.", "MMYY7.", "YYQ6.", "YEAR4.", "WORDDATE.", "JULIAN.", "NLDATE.", "EURDFDD."],
        DAYS,
    )
    | dict.fromkeys(
        ["DATETIME20.", "E8601DN10.", "E8601DZ.", "DTDATE9.", "DTMONYY.", "NLDATM."], DAYS * 86400 + 60
    ),
    "xpt": {"YYMON7.": DAYS, "E8601DN10.": DAYS * 86400},
    "dta": dict.fromkeys(["%td", "%tdDD/NN/CCYY", "%-td", "%dD_m_Y"], DAYS)
    | dict.fromkeys(["%tc", "%tcDDmonCCYY_HH:MM", "%tC"], DAYS * 86_400_000)
    | {"%tm": 63 * 12 + 6, "%tq": 63 * 4 + 2, "%th": 63 * 2 + 1},
    "sav": dict.fromkeys(["DATE11", "ADATE10", "DATETIME20", "MOYR8", "QYR8"], SECONDS_OF_SPSS),
}


@pytest.mark.parametrize("ending", FIRST_OF_JULY)
def test_a_date_follows_from_its_declared_format(ending, read, tmp_path):
    formats = {f"d{at}": declared for at, declared in enumerate(FIRST_OF_JULY[ending])}
    frame = pd.DataFrame(
        {name: [FIRST_OF_JULY[ending][own], np.nan] for name, own in formats.items()}
    ).assign(n=1)
    WRITERS[ending](frame, tmp_path / f"a.{ending}", variable_format=formats)
    dates = "".join(
        f'columns.{name} = {{ kind = "date", low = 1900-01-01, high = 2100-01-01 }}\n' for name in formats
    )
    since_1970 = (datetime.date(2023, 7, 1) - datetime.date(1970, 1, 1)).days
    np.testing.assert_array_equal(
        read(tmp_path / f"a.{ending}", dates).x.T, [[since_1970, np.nan]] * len(formats)
    )


def test_statas_weeks_start_anew_in_each_year(read, tmp_path):
    pyreadstat.write_dta(pd.DataFrame({"w": [520, 571.0]}), tmp_path / "a.dta", variable_format={"w": "%tw"})
    found = read(tmp_path / "a.dta", 'columns.w = { kind = "date", low = 1900-01-01, high = 2100-01-01 }')
    assert found.x[:, 0].tolist() == [0, 51 * 7]


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_several_data_sets_is_refused(version, read, tmp_path):
    pyreadstat.write_xport(FRAME, path := tmp_path / "a.xpt", file_format_version=version)
    path.write_bytes(path.read_bytes() + path.read_bytes()[3 * 80 :])
    with pytest.raises(InputError, match="holds 2 data sets"):
        read(path, schema())


@pytest.mark.parametrize("ending", ["xpt", "sas7bdat", "sav", "dta"])
@pytest.mark.parametrize(("encoding", "word"), [("latin_1", "Süd"), ("mac_roman", "Süd"), ("euc_kr", "서울")])
def test_an_encoding_goes_by_its_name_in_python(ending, encoding, word, read, tmp_path):
    stand_in = "Q" * len(word.encode(encoding))
    WRITERS[ending](pd.DataFrame({"ward": [stand_in, "Nord"]}), path := tmp_path / f"a.{ending}")
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), word.encode(encoding)))
    found = read(path, f'columns.ward.categories = ["{word}", "Nord"]', f'encoding = "{encoding}"')
    assert found.x.tolist() == [[1, 0], [0, 1]]
