"""What a column's name says of its part in a study."""

import re

from kinscore.data.schema.spelling import words_of

_HUMAN = (
    "patient|patienten|pat|pt|subject|subj|sbj|person|participant|individual|indiv|respondent|volunteer|"
    "member|customer|cust|client|borrower|employee|student|user"
)
_RECORD = "case|fall|record|encounter|enc|visit|admission|hadm|stay|account"
_ANY_UNIT = f"{_HUMAN}|{_RECORD}|household|row|study|sample"
_NUMBER = "id|identifier|no|nr|num|nbr|number|nummer|key"
_OF_A_HUMAN = r"\b(pid|mrn|ssn|eid|seqn|subjid|usubjid|nhs (no|number))$"


def _numbering(units: str, others: str) -> re.Pattern[str]:
    return re.compile(rf"{others}|(\b|icu|unit)({units}) ?({_NUMBER})$|^id (of )?({units})e?$")


_BARE = rf"{_OF_A_HUMAN}|\b(uid|uuid)$|^(id|identifier|{_HUMAN}|case|record)$"
_NUMBERS_HUMANS = _numbering(_HUMAN, _OF_A_HUMAN)
_NUMBERS_PEOPLE = _numbering(f"{_HUMAN}|{_RECORD}", _BARE)
_NUMBERS_ROWS = _numbering(_ANY_UNIT, _BARE)
_MAY_NUMBER_ROWS = re.compile(
    r"\b(id|ids|pid|uid|uuid|mrn|ssn|eid|nhs|identifier|accession|zip|zipcode|postcode|phone)\b"
    r"|^(index|idx|row|no|nr|key|level 0)$"
    rf"|({_ANY_UNIT}) ?(id|no|nr|num|nbr|number|key|code)$"
)
_THING = re.compile(
    r"\b(drug|med|medication|test|lab|ward|unit|clinic|hospital|site|facility|department|dept|service|event|"
    r"procedure|diagnosis|disease|product|brand|model|plan|payer|race|ethnicity|group|arm|class|type|category|"
    r"city|state|county|country|region|company|carrier|school|species|organism|gene|month|day|color|colour|"
    r"treatment|therapy|device|specialty|item|job|industry|status|stage|language|branch|store|team|"
    r"concept|cent(er|re)|location|zip|zipcode|postcode)\b"
)
_CODES = re.compile(r"\b(concept id|icd ?\d*\w?|cpt|drg|snomed|loinc|code)$")

_ENDPOINT = re.compile(
    r"\b(dead|deaths?|died|deceased|mortality|expired?|surviv\w*|surv|alive|vital status|tod|"
    r"verstorben|relaps\w+|rezidiv|recur\w*|progress(ion|ed)|readm\w*|rehosp\w*|event|outcome|"
    r"endpoint|cens(or\w*)?|cnsr|os|[pdre]fs|dss|mace|default(ed)?|churn(ed)?|charged? ?off)(\d+[a-z]*)?\b"
)
_KNOWN_BEFORE = re.compile(
    r"\b(prior|prev\w*|past|history|hx|famil\w+|fam|baseline|before|pre|former|father|mother|parent\w*|sibling|"
    r"spouse|ever|risk|predicted|expected|score|rate|type|index|qualifying|since|age|has)\b"
)
_LENGTH = re.compile(r"\b(time|times|duration|hours|days|weeks|months|years|yrs|mos)\b|^t\b|time$")
_FOLLOW_UP = re.compile(r"\b(follow ?up|futime|fu|tte|ttd|last contact|survtime)\b")
_PERIOD = r"(d|days?|w|wks?|weeks?|m|mo|months?|y|yrs?|years?|h|hrs?|hours?)"
_AT_A_TIME = re.compile(rf"(\b(at|by|within) )?(\d+ ?{_PERIOD}\b|\b(day|week|month|year) ?\d+\b)")


def names_a_human(name: str) -> bool:
    return bool(_NUMBERS_HUMANS.search(words_of(name)))


def names_a_person(name: str) -> bool:
    """Or a record of one, such as a stay: rows that share its value are one person's."""
    return bool(_NUMBERS_PEOPLE.search(words_of(name)))


def numbers_rows(name: str) -> bool:
    return bool(_NUMBERS_ROWS.search(words_of(name)))


def is_named_as_identifier(name: str) -> bool:
    return numbers_rows(name) or bool(_MAY_NUMBER_ROWS.search(words_of(name)))


def counts_visits(name: str) -> bool:
    """Such a number may count each person's visits, and is then a measurement."""
    return bool(re.search(r"(visit|admission|encounter|stay) ?n", words_of(name)))


def names_a_thing(name: str) -> bool:
    return bool(_THING.search(words_of(name)))


def names_codes(name: str) -> bool:
    """Such as OMOP's `gender_concept_id`. Its numbers are categories, however many there are."""
    return bool(_CODES.search(words_of(name))) and not re.search(r"\b(zip|post|postal)\b", words_of(name))


def endpoint(name: str) -> str | None:
    """The word that names an outcome, unless the name says that it was known beforehand."""
    words = words_of(name)
    found = None if _KNOWN_BEFORE.search(words) else _ENDPOINT.search(words)
    return found and found[1]


def names_a_length(name: str) -> bool:
    return bool(_LENGTH.search(_AT_A_TIME.sub("", words_of(name))))


def names_follow_up(name: str) -> bool:
    """Whether it is the time to an outcome, or how long a row was followed."""
    words = words_of(name)
    if _FOLLOW_UP.fullmatch(words) or endpoint(name) in ("os", "pfs", "dfs", "rfs", "efs", "dss", "survival"):
        return True
    is_about_the_end = endpoint(name) or (_FOLLOW_UP.search(words) and not _KNOWN_BEFORE.search(words))
    return bool(is_about_the_end) and names_a_length(name)


def is_at_another_time(name: str, label: str) -> bool:
    """Such as `stroke_1y` beside `stroke_30d`, or `day365` beside `day30`."""
    own, other = (_AT_A_TIME.sub("", words_of(each)).split() for each in (name, label))
    return own == other and bool(_AT_A_TIME.search(words_of(name)))
