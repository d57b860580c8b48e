import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.data.form.notation import day_orders, decimal_marks
from kinscore.data.mapping import ColumnMapping
from kinscore.data.parse.cells import NumberReader
from kinscore.data.parse.dates import looks_like_date, parse_date
from kinscore.data.parse.numerals import parse
from kinscore.data.schema.spelling import name_key, value_key

STYLES = [(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\N{NO-BREAK SPACE}")]


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.integers(0, 4), st.sampled_from(STYLES))
def test_a_number_reads_back_from_every_style(integers, places, style):
    mark, group = style
    values = [integer / 10**places for integer in integers]
    texts = [f"{value:,.{places}f}".translate({ord(","): group, ord("."): mark}) for value in values]
    assert NumberReader(mark, ColumnMapping()).read(pl.Series(texts)).values.tolist() == values


@given(st.lists(st.text("0123456789.,-+e $%()", max_size=7), min_size=1), st.sampled_from([".", ",", None]))
def test_the_quick_path_agrees_with_the_grammar_on_any_text(texts, mark):
    expected = [numeral.value if (numeral := parse(text, mark)) else np.nan for text in texts]
    reader = NumberReader(mark, ColumnMapping(), measurements=False)
    np.testing.assert_array_equal(reader.read(pl.Series(texts)).values, expected)


@given(st.text())
def test_any_text_has_a_stable_key_and_crashes_no_parser(text):
    assert value_key(f"  {text}\t") == value_key(text) or not text[:1].isalnum()
    assert parse(text, None) in (None, parse(text, "."), parse(text, ","))
    assert parse_date(text, None, datetime.date.max) is None or any(map(str.isdigit, text))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("\N{MINUS SIGN}3", -3),
        ("\uff11\uff12", 12),
        ("12,34,567", 1234567),
        ("-$5", -5),
        ("TRUE", 1),
    ],
)
def test_unusual_numerals_are_read(text, value):
    assert parse(text, ".").value == value


@pytest.mark.parametrize("text", ["1,23,4", "1.2.3", "--5", "3-4", "1_000", "12 5", "0x10", "$5%"])
def test_what_is_no_number_is_not_guessed(text):
    assert parse(text, ".") is None


@pytest.mark.parametrize(
    ("columns", "separator", "marks"),
    [
        ([["1,234"], ["0,5"]], ";", [",", ","]),
        ([["1,234"], ["0.5"]], ";", [".", "."]),
        ([["1.234"]], ";", [None]),
        ([["1,234"]], "\t", [None]),
        ([["1.234"]], ",", ["."]),
        ([["12.000", "950"]], ";", [","]),
        ([["1.234"], ["1,2"]], ",", [".", ","]),
    ],
)
def test_the_decimal_mark_follows_the_evidence(columns, separator, marks):
    assert decimal_marks(columns, separator) == marks


def test_spellings_of_one_value_share_a_key():
    assert {value_key(text) for text in ["1", "1.0", "1,0", " 01", "1.000e+00", "TRUE", "true"]} == {"1"}
    assert value_key("Cafe\u0301  Noir.") == value_key("CAFÉ noir")
    assert value_key("12345678901234567890") != value_key("12345678901234567891")
    assert name_key("High Temp ") == name_key("high_temp") != name_key("high_temp-")


FORMS = {
    "%Y-%m-%d": None,
    "%Y/%m/%d 08:30:00": None,
    "%Y-%m-%dT23:30:00+02:00": None,
    "%d.%m.%Y": True,
    "%d/%m/%y": True,
    "%m/%d/%Y": False,
    "%d %b %Y": None,
    "%d-%b-%y": None,
    "%d%b%Y": None,
    "%B %d, %Y": None,
}


@given(st.dates(datetime.date(1935, 1, 1), datetime.date(2030, 1, 1)))
def test_a_date_reads_back_from_every_usual_spelling(date):
    days, latest = (date - datetime.date(1970, 1, 1)).days, datetime.date(2030, 1, 1)
    for form, day_first in FORMS.items():
        assert looks_like_date(date.strftime(form))
        assert parse_date(date.strftime(form), day_first, latest) == days, form
    assert parse_date(date.strftime("%Y%m%d"), None, latest) == days
    assert parse_date(str((date - datetime.date(1899, 12, 30)).days), None, latest) == days


def test_a_date_that_could_be_two_is_not_guessed():
    assert day_orders(["01/02/2024", "03/04/2024"]) == set()
    assert day_orders(["01/02/2024", "13/04/2024"]) == {True}
    assert parse_date("01/02/2024", None, datetime.date.max) is None
    assert parse_date("01/13/2024", True, datetime.date.max) is None
