import numpy as np
import polars as pl
import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.match.proposal import propose_mapping
from kinscore.data.schema import Schema

ROWS = 200
RANDOM = np.random.default_rng(0)
AGE, WEIGHT, FEVER = (RANDOM.normal(*each, ROWS).round(1) for each in ((60, 11), (78, 13), (37.5, 0.8)))
FLAG, THREE = RANDOM.integers(0, 2, ROWS), RANDOM.integers(0, 3, ROWS)


def words(codes, *spellings):
    return [spellings[code] for code in codes]


def proposed(schema, reading="", **columns):
    frame = pl.DataFrame(columns)
    return frame, propose_mapping(
        "site", frame, Schema.from_toml(schema, ""), SiteMapping.from_toml(reading, "")
    )


def test_a_foreign_export_reads_as_the_schema_s_own(read, saved):
    schema = """label = { name = "died", classes = [0, 1] }
    [columns]
    age = { low = 18, high = 100 }
    weight_kg = { low = 20, high = 140 }
    temperature = { low = 34, high = 42 }
    cholesterol = { low = 100, high = 400, unit = "mg/dl" }
    sex = { categories = ["female", "male"] }
    smoking_status = { categories = ["never", "former", "current"] }
    stage = { categories = ["a", "b", "c", "d", "e", "f", "g"], optional = true }"""
    unknown = np.arange(ROWS) % 9 == 0
    export = {
        "Pat. ID": np.arange(ROWS),
        "Mortality": words(FLAG, "N", "Y"),
        "AGE_AT_ADMISSION": np.where(unknown, 999, AGE),
        "Body wt (lbs)": WEIGHT / 0.45359237,
        "Temp": FEVER * 1.8 + 32,
        "chol": [f"{age * 4 / 38.665:.6f} mmol/L" for age in AGE],
        "Gender": words(FLAG, "W", "M"),
        "status_smk": words(THREE, "Never smoked", "ex", "Current smoker"),
    }
    path = saved(pl.DataFrame(export).write_csv(separator=";", decimal_comma=True).replace(".", ","))
    proposal = propose_mapping("site", path, Schema.from_toml(schema, ""))
    found = read(path, schema, proposal.mapping.settled().to_toml())
    expected = [
        np.where(unknown, np.nan, AGE),
        WEIGHT,
        FEVER,
        AGE * 4,
        *np.eye(2)[FLAG].T,
        *np.eye(3)[THREE].T,
    ]
    np.testing.assert_allclose(
        found.x, np.column_stack([*expected, np.zeros((ROWS, 7)), np.ones(ROWS)]), 1e-5
    )
    assert found.y == FLAG.tolist()
    # What the names or the cells state is sure. A code, a unit or an absence that the values suggest is not.
    assert [question.entry for question in proposal.questions] == ["age", "temperature"]
    assert SiteMapping.from_toml(proposal.to_toml(), "") == proposal.mapping
    assert "converted from lb to kg" in proposal.to_toml()


@pytest.mark.parametrize(
    ("wanted", "own"),
    [
        ("systolic_blood_pressure", "SBP"),
        ("sysbp", "bp_systolic"),
        ("yearacc", "AccidentYear"),
        ("length_of_stay", "LOS"),
        ("annual_income", "yearly salary"),
        ("creatinine", "Kreatinin"),
        ("lvef", "left ventricular ejection fraction"),
        ("restbp", "resting blood pressure"),
        ("visits_last_12m", "visits 12m"),
        ("qrs", "QRS duration"),
        ("tumour_volume_on_scan", "tumour vol"),
    ],
)
def test_names_are_matched_abbreviated_reordered_and_in_synonyms(wanted, own):
    _, proposal = proposed(f"columns.{wanted} = {{ low = 20, high = 100 }}", **{own: AGE, "other": AGE})
    assert (proposal.mapping.of(wanted).name, proposal.questions) == (own, [])


@pytest.mark.parametrize(
    ("entry", "columns", "doubt"),
    [
        ("age = { low = 18, high = 100 }", {"spouse_age": AGE}, "only partly alike"),
        ("age = { low = 18, high = 100 }", {"age_started": AGE}, "only partly alike"),
        ("weight = { low = 30, high = 140 }", {"weight_goal": WEIGHT}, "only partly alike"),
        ("high_temp = { low = 34, high = 42 }", {"low_temp": FEVER}, '"low_temp"'),
        ("hypertension = { low = 0, high = 1 }", {"hypotension": FLAG}, '"hypotension"'),
        ("temp = { low = 34, high = 42 }", {"temp_a": FEVER, "temp_b": FEVER}, '"temp_b"'),
        ("sex.categories = ['f', 'm']", {"sex": FLAG + 1}, "in that order"),
        ("sex = { low = 0, high = 1 }", {"sex": words(FLAG, "F", "M")}, "their order"),
        ("smoker = { low = 0, high = 1 }", {"smoker": FLAG + 1}, "shifted"),
        ("smoker.categories = [0, 1]", {"smoker": FLAG + 1}, "in that order"),
        ("share = { low = 0, high = 110 }", {"share": AGE / 70_000_000_000}, "the same measurement"),
        ("wind = { low = 0, high = 300 }", {"wnd": AGE}, "Which unit"),
        ("stay_days = { low = 0, high = 4 }", {"stay_days": AGE}, "another unit than stated"),
        (
            "payer.categories = ['state', 'private']",
            {"backup_payer": words(FLAG, "state", "private")},
            "partly",
        ),
        ("x.categories = ['high', 'Unknown']", {"x": words(FLAG, "high", "don't know")}, 'is "Unknown"'),
        ("health = { low = 0, high = 1 }", {"has_health_insurance": FLAG}, "partly"),
        ("sex.categories = ['F', 'M']", {"sex_of_interviewer": words(FLAG, "F", "M")}, "partly"),
        ("baths = { low = 0, high = 2 }", {"baths": FLAG + 1}, "no 0"),
        ("insurance = { low = 0, high = 1 }", {"no_insurance": FLAG}, "the opposite"),
        ("tumourloc = { low = 0, high = 2 }", {"tumour_size": THREE}, '"tumour_size"'),
        ("dew = { low = -30, high = 90 }", {"dew": np.append(np.arange(-30, 80), [-99] * 3)}, "-99 stands"),
        ("weight = { low = 0, high = 300 }", {"weight": WEIGHT * 2.2}, "Which unit"),
        ("age = { low = 18, high = 100 }", {"age": np.where(AGE > 75, 300, AGE)}, "300 stands apart"),
    ],
)
def test_what_the_data_cannot_settle_is_left_to_a_person(entry, columns, doubt):
    _, proposal = proposed(f"columns.{entry}", **columns)
    (question,) = proposal.questions
    assert doubt in question.text and "\ncheck = " in proposal.to_toml()


def test_a_label_of_another_name_is_never_taken_for_sure():
    schema = 'label = { name = "died", classes = [0, 1] }\ncolumns.age = { low = 18, high = 100 }'
    for name in ("survived", "outcome"):
        _, proposal = proposed(schema, age=AGE, **{name: FLAG})
        assert (proposal.mapping.of("died").name, len(proposal.questions)) == (name, 1)


def test_settled_entries_are_kept_and_names_stay_text(read):
    schema = "columns.a = { low = 18, high = 100 }\ncolumns.sex.categories = ['female', 'male']"
    odd = 'x"]\n[columns.a]\nabsent = true #'
    frame, proposal = proposed(schema, 'columns.a.name = "q1"', q1=AGE, female=FLAG, **{odd: WEIGHT})
    assert proposal.questions == []
    np.testing.assert_array_equal(read(frame, schema, proposal.to_toml()).x.T, [AGE, FLAG, 1 - FLAG])


def test_a_word_that_most_of_a_site_s_names_begin_with_is_ignored():
    schema = (
        "[columns]\nage = { low = 18, high = 100 }\nfever = { low = 34, high = 42 }\nsick.categories = [0, 1]"
    )
    _, proposal = proposed(schema, demo_age=AGE, demo_fever=FEVER, demo_sick=FLAG)
    assert (proposal.mapping.of("age").name, proposal.questions) == ("demo_age", [])


def test_only_a_column_of_two_values_is_read_as_yes_and_no():
    schema = "columns.degree.categories = ['A Levels', 'No degree', 'Other']"
    _, proposal = proposed(schema, degree=words(THREE, "A-level", "None", "Other"))
    assert proposal.mapping.of("degree").values == {"A-level": "A Levels", "None": "No degree"}


@pytest.mark.parametrize(
    ("entry", "column", "scale"),
    [
        ("share = { low = 0, high = 110 }", {"share": AGE / 100}, 100),
        ("fee = { low = 0, high = 100000 }", {"fee": AGE}, 1000),
        ("fee = { low = 0, high = 100000 }", {"fee_k": AGE}, 1000),
        ("weight = { low = 20, high = 150 }", {"weight": WEIGHT}, 1),
        # Only that these are whole feet and whole years tells the unit.
        ("drop = { low = 0, high = 110 }", {"drop": (AGE.round() * 0.3048).round(2)}, 1 / 0.3048),
        ("service = { low = 0, high = 110 }", {"service": AGE.round() * 12}, 1 / 12),
        # A site may simply differ.
        ("fee = { low = 0, high = 70 }", {"fee": AGE}, 1),
    ],
)
def test_the_conversion_that_clearly_fits_best_is_guessed_and_asked_about(entry, column, scale):
    _, proposal = proposed(f"columns.{entry}", **column)
    assert proposal.mapping.of(entry.split()[0]).scale == pytest.approx(scale)
    assert len(proposal.questions) == (scale != 1)


def test_a_label_that_the_schema_calls_y_is_the_only_column_left_that_suits():
    schema = 'label = { name = "y", classes = [0, 1] }\ncolumns.age = { low = 18, high = 100 }'
    _, proposal = proposed(schema, age=AGE, weight=WEIGHT, readmitted=FLAG)
    assert (proposal.mapping.of("y").name, proposal.questions) == ("readmitted", [])
    (question,) = proposed(schema, age=AGE, insured=FLAG, readmitted=FLAG)[1].questions
    assert '"insured", "readmitted"' in question.text


@pytest.mark.parametrize(
    ("own", "cells", "expected", "is_asked"),
    [
        ("q7", FLAG, False, True),
        ("patient_id", np.arange(ROWS), False, False),
        ("q7", AGE, True, True),
        ("q7", FLAG, True, False),
        ("spouse_age", AGE, True, False),
    ],
)
def test_a_column_is_absent_without_a_question_only_if_no_other_can_be_it(own, cells, expected, is_asked):
    schema = "[columns]\nage = { low = 18, high = 100 }\npulse = { low = 20, high = 120 }"
    _, proposal = proposed('may_be_absent = ["pulse"]\n' * expected + schema, age=AGE, **{own: cells})
    assert (proposal.mapping.of("pulse").absent, bool(proposal.questions)) == (True, is_asked)


def test_a_column_that_is_taken_in_doubt_may_still_be_an_absent_one():
    schema = "[columns]\nlung_volume = { low = 18, high = 100 }\npulse = { low = 20, high = 120 }"
    _, proposal = proposed(schema, lung_beats=AGE)
    assert ['"lung_beats"' in question.text for question in proposal.questions] == [True, True]


def test_a_flag_is_found_among_another_column_s_values(read):
    schema = "columns.female = { low = 0, high = 1 }"
    frame, proposal = proposed(schema, gender=words(FLAG, "M", "F"))
    assert proposal.questions == []
    np.testing.assert_array_equal(read(frame, schema, proposal.to_toml()).x[:, 0], FLAG)


def test_a_cell_that_spells_one_of_the_schema_s_names_is_no_header(read, saved):
    schema = 'label = { name = "y", classes = [0, 1] }\ncolumns.age = { low = 18, high = 100 }'
    path = saved(pl.DataFrame({"alter": AGE, "outcome": words(FLAG, "N", "Y")}).write_csv())
    proposal = propose_mapping("site", path, Schema.from_toml(schema, ""))
    assert read(path, schema, proposal.to_toml()).y == FLAG.tolist()


@pytest.mark.parametrize(
    ("wanted", "own"),
    [
        ("hour", "hourly_rainfall"),
        ("deck_sf", "street_frontage"),
        ("racerare", "angry_racism_exists"),
        ("racerare", "resp_race"),
    ],
)
def test_letters_that_happen_to_spell_a_name_are_no_sure_match(wanted, own):
    _, proposal = proposed(f"columns.{wanted} = {{ low = 20, high = 100 }}", **{own: AGE})
    (question,) = proposal.questions
    assert f'"{own}"' in question.text


def test_a_stated_unit_is_doubted_if_the_numbers_are_round_in_another():
    _, proposal = proposed("columns.drop_ft = { low = 0, high = 100 }", drop_ft=AGE.round() * 0.3048)
    (question,) = proposal.questions
    assert "another unit than stated" in question.text


def test_a_word_that_several_of_a_site_s_names_have_is_ignored_unless_it_tells_two_apart():
    schema = "[columns]\n" + "\n".join(f"{name} = {{ low = 0, high = 1 }}" for name in ("fever", "rash"))
    flags = {f"sx_{name}": FLAG for name in ("fever", "cough", "itch")} | dict.fromkeys("uvwx", AGE)
    assert proposed(schema, **flags, sx_rash=FLAG)[1].questions == []
    assert "partly alike" in proposed(schema, **flags, cough=FLAG, rash=FLAG)[1].questions[0].text


@pytest.mark.parametrize(
    "meant",
    [
        {"<$1000": "0-999", "$1,000 to $5,000": "1000-4999", "5,000+": "over 5000"},
        {"1 MALE": "male", "2 FEMALE": "female"},
        {"Unrestrained": "no", "Restrained": "yes"},
        {"36 months": "term_36", "60 months": "term_60"},
    ],
)
def test_bands_labelled_codes_and_opposites_are_matched(meant):
    schema = f"columns.x.categories = {sorted(meant.values())}"
    _, proposal = proposed(schema, x=np.resize(list(meant), ROWS))
    assert (proposal.mapping.of("x").values, proposal.questions) == (meant, [])


def test_narrow_bands_with_other_ends_are_not_the_same():
    _, proposal = proposed("columns.x.categories = ['0-2', '3-5']", x=words(FLAG, "1-3", "4-6"))
    assert len(proposal.questions) == 1


def test_a_short_scale_that_starts_elsewhere_may_be_an_absent_column():
    _, proposal = proposed("columns.wave = { low = 1, high = 10 }", survey=1982 + np.arange(ROWS) % 10)
    (question,) = proposal.questions
    assert '"survey"' in question.text
