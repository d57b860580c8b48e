"""Each awkward column must give the rows of its clean twin, or a warning that names it."""

import numpy as np
import polars as pl
import pytest

from kinscore.errors import InputError

ROWS = 400
RANDOM = np.random.default_rng(0)
INCOME = RANDOM.normal(2500, 400, ROWS).round()
AGE = RANDOM.normal(55, 12, ROWS).clip(18, 89).round()
PAIN = RANDOM.binomial(10, 0.4, ROWS)
GRADE = RANDOM.integers(1, 6, ROWS)
LAB = RANDOM.lognormal(1, 0.7, ROWS).round(1)


def ward(**columns):
    cells = {name: [str(cell) for cell in column] for name, column in columns.items()}
    return pl.DataFrame({"weight": INCOME[::-1] / 31, **cells, "dead": np.arange(ROWS) % 2})


def holed(values, codes, every):
    return [value if at % every else codes[at // every % len(codes)] for at, value in enumerate(values)]


@pytest.mark.parametrize(
    ("values", "codes", "every"),
    [
        (INCOME, [99999999], 20),
        (INCOME, [999999999999999], 20),
        (INCOME, [99997, 99998, 99999], 10),
        (INCOME, [-1, 99999], 10),
        (INCOME, [99999], 400),
        (INCOME, [-32768], 80),
        (AGE, [999], 100),
        (np.where(np.arange(ROWS) == 1, -4, AGE), [-999], 20),
        (AGE, [-9, -8, -7], 10),
        (LAB, [999.9], 50),
        (LAB, [-99], 2),
        (PAIN, [-9999], 20),
        (PAIN, [77, 88, 99], 15),
        (GRADE, [7, 9], 10),
        (GRADE % 2, [9], 20),
        (GRADE, [".a", ".Z", "._"], 5),
        (GRADE, ["A", "R"], 10),
        (GRADE, ["not done", "Refused"], 4),
    ],
)
def test_codes_for_not_measured_are_read_as_blanks(values, codes, every, drafted, read):
    coded, clean = ward(x=holed(values, codes, every)), ward(x=holed(values, [""], every))
    (schema, _), (expected, _) = drafted(coded, label="dead"), drafted(clean, label="dead")
    assert schema.layout() == expected.layout()
    np.testing.assert_array_equal(read(coded, schema).x, read(clean, expected).x)


@pytest.mark.parametrize(("values", "code"), [(AGE, 300), (INCOME, 0), (PAIN, -1), (PAIN, 50)])
def test_a_far_value_that_may_be_real_is_kept_and_named(values, code, drafted):
    schema, warnings = drafted(ward(x=holed(values, [code], 15)), label="dead")
    assert not schema.columns["x"].missing
    assert f'Column "x": {code} stands apart' in warnings


@pytest.mark.parametrize("code", [0, -1])
def test_a_rare_value_that_a_positive_measurement_cannot_have_is_named(code, drafted):
    pressure = np.random.default_rng(1).normal(120, 12, ROWS).round()
    _, warnings = drafted(ward(x=holed(pressure, [code], 150)), label="dead")
    assert f'Column "x": {code} stands apart' in warnings


@pytest.mark.parametrize(
    "values",
    [
        AGE + 10,
        holed(np.linspace(1.1, 2.1, ROWS).round(2), [0], 150),
        RANDOM.choice([3, 6, 7], ROWS),
        RANDOM.choice([1, 10, 20, 100, 500, 1000, 5000, 10000], ROWS),
        RANDOM.geometric(0.5, ROWS) - 1,
        RANDOM.integers(-9, 10, ROWS),
        RANDOM.lognormal(0, 2, ROWS).round(),
        RANDOM.choice([4.99, 9.99, 19.99, 99.99], ROWS),
    ],
)
def test_real_values_are_not_taken_for_codes(values, drafted):
    schema, warnings = drafted(ward(x=values), label="dead")
    assert (schema.columns["x"].missing, warnings) == ((), "")


def test_a_code_that_is_a_real_value_elsewhere_is_left_to_the_mapping(drafted):
    schema, warnings = drafted(ward(x=holed(AGE, [999], 10)), ward(x=INCOME - 1500), label="dead")
    assert not schema.columns["x"].missing
    assert 'site 0: Column "x": 999 stands apart' in warnings


def test_a_label_s_code_for_unknown_is_no_class(drafted):
    schema, _ = drafted(ward(y=holed(GRADE % 2, [-99], 10)), label="y")
    assert (schema.label.classes, schema.label.missing) == (("0", "1"), ("-99",))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", np.arange(ROWS) // 40),
        ("SubjectNo", [f"S{at % 25}" for at in range(ROWS)]),
        ("patient", np.arange(ROWS) % 30),
        ("subj", np.arange(ROWS) // 8),
        ("Respondent", np.arange(ROWS) // 4),
        ("attending", RANDOM.choice(["John Smith", "Mary Jones", "Wei Chen"], ROWS)),
        ("n", np.arange(ROWS) + 1),
        ("obs", RANDOM.permutation(3 * ROWS)[:ROWS]),
        ("ref", RANDOM.integers(10**9, 2 * 10**9, ROWS)),
        ("patient_last_name", RANDOM.choice(["Ashwick", "Belmont", "Cordale"], ROWS)),
        ("Nachname", RANDOM.choice(["Ashwick", "Belmont", "Cordale"], ROWS)),
        ("mother_name", RANDOM.choice(["Ashwick", "Belmont", "Cordale"], ROWS)),
        ("attending_physician", RANDOM.choice(["Ashwick", "Belmont", "Cordale"], ROWS)),
        ("who", RANDOM.choice(["Dr. Ashwick", "Dr Belmont"], ROWS)),
        ("v17", RANDOM.choice(["Ashwick", "Belmont", "Novak", "Quill", "McAdam", "Thorne"], ROWS)),
        ("carer", RANDOM.choice(["MÜLLER", "Okafor, T.", "Ann Kowalski", "Ashwick", "Quill"], ROWS)),
    ],
)
def test_what_names_or_numbers_people_enters_no_draft(name, values, drafted):
    schema, warnings = drafted(ward(**{name: values}), label="dead")
    assert list(schema.columns) == ["weight"]
    assert f'Left out "{name}"' in warnings


def test_repeated_numbers_without_a_telling_name_are_left_out_where_each_site_issues_its_own(drafted):
    first, second = (ward(x=start + np.arange(ROWS) // 10, age=np.sort(AGE)) for start in (1001, 2001))
    schema, warnings = drafted(first, second, label="dead")
    assert list(schema.columns) == ["weight", "age"]
    assert '"x" repeat' in warnings


def test_categories_that_could_be_surnames_stay(drafted):
    frame = ward(
        v1=RANDOM.choice(["White", "Black", "Brown", "Green"], ROWS),
        county=RANDOM.choice(["Lee", "Wilson", "Clark"], ROWS),
    )
    assert list(drafted(frame, label="dead")[0].columns) == ["weight", "v1", "county"]


def test_names_of_things_and_counts_of_visits_stay(drafted):
    frame = ward(drug_name=RANDOM.choice(["a", "b", "c"], ROWS), visit_number=PAIN, case=GRADE % 2)
    assert list(drafted(frame, label="dead")[0].columns) == ["weight", "drug_name", "visit_number", "case"]


@pytest.mark.parametrize(
    ("first", "second", "categories"),
    [
        (["042", "V30"], ["0042", "V30"], ("0042", "042", "V30")),
        (["042", "4280"], ["0042", "4280"], ("0042", "042", "4280")),
        (["250.1", "401.9"], ["250.10", "401.9"], ("250.1", "250.10", "401.9")),
        (["250.1", "250.10", "V3"], ["250.1", "V3"], ("250.1", "250.10", "V3")),
        (["01", "02", "3+"], ["1", "2.0", "3+"], ("1", "2", "3+")),
    ],
)
def test_codes_that_differ_in_zeros_stay_apart(first, second, categories, drafted, read):
    sites = [ward(dx=np.resize(codes, ROWS)) for codes in (first, second)]
    schema, _ = drafted(*sites, label="dead")
    assert schema.columns["dx"].categories == categories
    features = [read(site, schema).x[:, 1:] for site in sites]
    assert all((x.sum(axis=1) == 1).all() for x in features)
    assert np.vstack(features).any(axis=0).all()


def test_a_code_taken_for_one_with_other_zeros_is_told(read):
    frame, schema = ward(dx=["042", "0042"] * 200), 'columns.dx.categories = ["042", "V30"]'
    assert 'read "0042" as "042"' in read(frame, schema).warnings
    mapped = read(frame, schema, 'columns.dx.values = { 042 = "042", 0042 = "V30" }')
    assert (mapped.x[:2].tolist(), mapped.warnings) == ([[1, 0], [0, 1]], "")


@pytest.mark.parametrize("unit", [" mg/L", "µmol/L", " °C", " x10^9/L", " mL/min/1.73m2", " years", " kg"])
def test_numbers_with_any_one_unit_and_with_limits_are_read(unit, drafted, read):
    frame = ward(x=[f"<2{unit}" if lab < 2 else f"≥ 9{unit}" if lab >= 9 else f"{lab}{unit}" for lab in LAB])
    np.testing.assert_array_equal(read(frame, drafted(frame, label="dead")[0]).x[:, 1], LAB.clip(2, 9))


def test_unlike_units_are_named_and_a_few_values_with_a_unit_are_categories(drafted, read):
    first, second = (
        ward(x=[f"{lab} {unit}" for lab in LAB], term=["36 months", "60 months"] * 200)
        for unit in ("mg/L", "mg/dL")
    )
    with pytest.raises(InputError, match=r'"x" has different units \(site 0: mg/l; site 1: mg/dl\)'):
        drafted(first, second, label="dead")
    schema, _ = drafted(first, second, label="dead", drop=["x"])
    assert schema.columns["term"].categories == ("36 months", "60 months")
    with pytest.raises(InputError, match=r'column "x": .* carries a unit'):
        read(second, 'columns.x = { low = 0, high = 50, unit = "mg/L" }')
