"""Columns that name or number people or rows. They say nothing about a site, and must not enter a draft."""

import re

from kinscore.data.draft.common_names import is_common_name
from kinscore.data.draft.profiles import Seen
from kinscore.data.draft.tally import ColumnProfile
from kinscore.data.schema.spelling import words_of
from kinscore.data.survey import naming

_A_NAME = re.compile(
    r"(\b|first|last|full|given|family|middle|maiden|patient|pat|pt|user|sur|fore|nick|vor|nach|familien|[fl])"
    r"names?\d?\b|\b(nom|prenom|prénom|apellidos?|nombre|cognome|nome|naam|achternaam|initials)\b"
    r"|\b(e ?mail|address)\b|^(first|last)( nm)?$"
)
_A_ROLE = re.compile(
    r"(doctor|physician|surgeon|nurse|clinician|attending|consultant|radiologist|pathologist|therapist|arzt|"
    r"interviewer|investigator|guardian|next of kin|(entered|seen|signed|created|recorded|reviewed) by)$"
)
_SAYS_NOTHING = re.compile(r"([a-z]{0,3}|column|field|feature|variable|unnamed) ?\d*")
_MOST_WORDS_OF_A_NAME = 3
_FEWEST_PEOPLE = 5
_TIES_EXPECTED = 9
"""Measurements with this many ties to expect have none once in 8,000 columns."""


def holds_names(name: str, seen: Seen) -> bool:
    """Whether a column of words holds people's names or addresses. A doubtful "name" counts as one."""
    words = words_of(name)
    if not naming.names_a_thing(name) and (_A_NAME.search(words) or _has_common_names(words, seen)):
        return True
    return any(
        column.is_personal or (_A_ROLE.search(words) and not 0 < len(column.values) <= 2)
        for _, column in seen
    )


def _has_common_names(words: str, seen: Seen) -> bool:
    """No list has every name, but among several people some have a common one. Places seldom do."""
    values = {key for _, column in seen for key in column.values}
    parts = (re.findall(r"[\w']+", key) for key in values)
    named = sum(len(each) <= _MOST_WORDS_OF_A_NAME and any(map(is_common_name, each)) for each in parts)
    if _SAYS_NOTHING.fullmatch(words):
        return named >= max(2, len(values) / 6)
    return named >= max(3, len(values) / 3)


def holds_identifiers(name: str, seen: Seen, as_given: bool) -> bool:
    most = max(_distinct(column) for _, column in seen)
    if naming.numbers_rows(name) and most >= _FEWEST_PEOPLE:
        counts_visits = most <= 50 and naming.counts_visits(name)
        if not counts_visits and all(not column.spread or column.spread.whole for _, column in seen):
            return True
    if words_of(name).endswith("concept id"):
        return False
    numbered = [(site, column) for site, column in seen if column.numbers > column.words]
    if naming.is_named_as_identifier(name) and any(_is_diverse(column) for _, column in numbered):
        return True
    if as_given or len(seen[0][0].columns) < 2:
        return False
    votes = [_numbers_rows(column, column is site.columns[0]) for site, column in numbered]
    in_blocks = all(column.spread and column.spread.in_blocks for _, column in seen)
    return 2 * sum(votes) > len(votes) or (in_blocks and is_issued_by_site(seen))


def is_issued_by_site(seen: Seen) -> bool:
    """Whether each site has many whole numbers, in a stretch of its own."""
    spreads = [
        column.spread
        for _, column in seen
        if column.spread and column.spread.whole and _distinct(column) >= 20
    ]
    spreads.sort(key=lambda spread: spread.least)
    return 1 < len(spreads) == len(seen) and all(
        spreads[at].least > max(spreads[at - 1].most, 100) for at in range(1, len(spreads))
    )


def may_repeat_people(name: str, seen: Seen) -> bool:
    """For a column of identifiers: whether some repeat at a site that has no question on that yet."""
    shares = (
        column.spread.distinct_share if column.spread else column.distinct_share
        for site, column in seen
        if site.repeats.who is None and site.mapping.identifier is None
    )
    return not naming.names_a_thing(name) and any(0 < share < 1 for share in shares)


def _distinct(column: ColumnProfile) -> float:
    if column.values:
        return len(column.values)
    return column.spread.distinct if column.spread else column.distinct_share * column.words


def _is_diverse(column: ColumnProfile) -> bool:
    spread = column.spread
    return spread is not None and spread.whole and (spread.distinct_share > 0.9 or spread.distinct > 50)


def _numbers_rows(column: ColumnProfile, leads: bool) -> bool:
    """Whole numbers that never repeat, though they lie too close for that to be chance, or are very long."""
    spread = column.spread
    if spread is None or not spread.whole or spread.distinct_share < 1 or spread.distinct < 20:
        return False
    ties = spread.distinct**2 / (2 * (spread.most - spread.least + 1))
    is_long = spread.least >= (1e6 if leads else 1e8) and spread.most < 10 * spread.least
    # A short table sorted by a measurement can look the same.
    is_counter = ties >= _TIES_EXPECTED and (leads or spread.least <= 1 or spread.distinct >= 50)
    return is_counter or (is_long and spread.distinct >= 30)
