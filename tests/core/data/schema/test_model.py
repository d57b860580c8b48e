import pytest

from kinscore.data.schema import Schema
from kinscore.errors import InputError

TRIAL = """
outcomes = [
  { name = "stay", low = 0, high = 60 },
  { name = "relapse", event = 1, censored = 0, horizon = 730, time = { name = "days", unit = "days" } },
]
label = { name = "died", classes = ["no", "yes"] }
columns.age = { low = 18, high = 100 }
columns.sex = { categories = ["female", "male"], values = { F = "female" } }
columns.sbp = { low = 60, high = 250 }

[cohort]
age = { from = 70 }
sex = ["female"]
admitted = { from = 2020-01-01, to = 2020-12-31 }
"""


def parsed(text=TRIAL):
    return Schema.from_toml(text, "schema.toml")


@pytest.mark.parametrize(
    "narrowing", [{}, {"label": "relapse"}, {"drop": ["sex", "age"]}, {"no_label": True}]
)
def test_a_schema_is_the_same_after_it_is_written_and_read(narrowing):
    schema = parsed().narrowed(**narrowing)
    assert parsed(schema.to_toml()) == schema and parsed(schema.to_toml()).digest() == schema.digest()


def test_the_digest_follows_the_cohort_and_the_outcomes_but_not_the_draft_line():
    assert parsed("draft = true" + TRIAL).digest() == parsed().digest()
    assert parsed(parsed("draft = true" + TRIAL).to_toml()).draft
    changed = TRIAL.replace("from = 70", "from = 71"), TRIAL.replace("high = 60", "high = 61")
    assert len({parsed(text).digest() for text in (TRIAL, *changed)}) == 3


def test_questions_are_written_and_stop_the_schema_until_they_are_deleted():
    questions = {None: "Whole?", "age": "Years?", "stay": "Outcome?", "days": "Days?", "died": "Blank?"}
    asked = parsed(parsed().asking(questions).to_toml())
    assert asked.checks == questions and asked.digest() == parsed().digest()
    with pytest.raises(InputError, match='"days": Days'):
        asked.refuse_draft("s.toml")
    with pytest.raises(InputError, match="delete the line `draft = true`"):
        parsed("draft = true" + TRIAL).refuse_draft("s.toml")
    lines = [line for line in asked.to_toml().splitlines() if not line.startswith("check =")]
    assert parsed("\n".join(lines)) == parsed()


def test_a_label_picks_an_outcome_and_no_outcome_becomes_a_feature():
    schema = parsed().narrowed("Relapse", ["sbp", "stay"])
    assert schema.layout().classes == ("no event by 730", "event by 730")
    assert list(schema.columns) == ["age", "sex"]
    assert parsed().narrowed("died") == parsed()
    with pytest.raises(InputError, match='the outcomes "stay", "relapse", not "age"'):
        parsed().narrowed("age")


def test_the_cohort_in_words():
    assert parsed().cohort_in_words == (
        "age is 70 or more and sex is female and admitted is from 2020-01-01 to 2020-12-31"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("columns.sbp", "columns.Stay", '"stay" is among the "outcomes"'),
        ("columns.sbp", "columns.days", '"days" is among the "outcomes"'),
        ('"stay"', '"died"', "stands twice"),
        ('["female"]', '["woman"]', 'no category "woman"'),
        ('["female"]', "{ from = 1 }", "holds categories"),
        ("{ from = 70 }", '["old"]', "holds numbers"),
        ("{ from = 70 }", "{ from = 2020-01-01 }", "holds numbers"),
        ("{ from = 70 }", "{ from = 70, to = 60 }", "must not be above"),
        ("{ from = 70 }", "{}", 'needs "from"'),
        ("{ from = 70 }", "{ over = 70 }", "cohort.age.range.over"),
        ("age = { from", "Age = { from", 'write "Age" as "age"'),
    ],
)
def test_a_schema_that_asks_no_clear_question_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        parsed(TRIAL.replace(old, new))
