"""Whether one person has several rows, which columns tell whose a row is, and which row should count."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from kinscore.arrays import Ints
from kinscore.data.encode.findings import Findings
from kinscore.data.encode.people import Moments, People, persons
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.cells import NumberReader, recoded
from kinscore.data.questions import Question
from kinscore.data.schema.spelling import BLANKS, listed, quoted, words_of
from kinscore.data.sources.table import Batch
from kinscore.data.survey import naming
from kinscore.data.survey.copies import find_copies
from kinscore.data.survey.head import Head

MOST_COLUMNS = 500
"""In a wider table, only the columns that are named as identifiers are looked at."""
_FEWEST_PEOPLE, _MANY_PEOPLE, _MOST_ROWS_EACH = 5, 20, 50
_NEARLY_ALL = 0.9
_GROSS = 1.5
_FIXED_TRAIT = re.compile(r"\b(age|alter|sex|gender|geschlecht|birth\w*|dob)\b")
_START = re.compile(r"\bt?(start|begin|entry|from)\b|\b(t|time) ?[01]$")
_NOT_ONE_PERSON = "If each row is another person, set identifier = [] in the mapping."


@dataclass(frozen=True)
class Roles:
    """Places in the table."""

    features: Sequence[int]
    label: int | None = None
    time: int | None = None


@dataclass
class Repeats:
    keys: dict[str, Any] = field(default_factory=dict)
    """For the site's mapping."""
    who: Question | None = None
    which: Question | None = None
    """On whose the rows are, and on which of a person's rows counts."""
    is_named: bool = False
    """Whether the identifier's name alone says that it names a person."""
    no_features: dict[int, str] = field(default_factory=dict)
    """Columns that serve the reading, each with what it holds."""

    @property
    def questions(self) -> list[Question]:
        return [question for question in (self.who, self.which) if question]


def find_repeats(head: Head, roles: Roles, stated: Sequence[str] | None, has_order: bool) -> Repeats:
    """`stated` are the columns that a mapping or a schema gives as the identifier, if either does.

    With `has_order`, they also say which of a person's rows is kept.
    """
    table, found = head.table, Repeats()
    if stated is not None:
        places = [at for at in map(table.find, stated) if at is not None]
    else:
        places = _identifier(head, roles, found) or _copies(head, roles, found)
    if len(places) == 1:
        found.no_features[places[0]] = "identifiers"
    whose = head.codes(places[0]) if len(places) == 1 else None
    start = None if roles.time is None else _start_of_intervals(head, roles, whose)
    if whose is not None and start is not None:
        found.no_features[start] = "the starts of intervals"
    if whose is not None and not has_order and roles.label is not None:
        _which_row(head, roles, whose, found)
    elif start is not None and not places and stated is None:
        found.keys.clear()
        found.who = Question(
            None,
            f"The rows look like intervals of follow-up that begin at {quoted(table.names[start])}, several "
            'for one person, but no column says whose they are. Name one as the "identifier" in the mapping, '
            f"or export one row for each person. {_NOT_ONE_PERSON}",
        )
    return found


def _identifier(head: Head, roles: Roles, found: Repeats) -> list[int]:
    names = head.table.names
    others = [at for at in range(len(names)) if at not in (roles.label, roles.time)]
    named = [at for at in others if naming.names_a_person(names[at]) and _may_identify(head, at)]
    # A person has several visits, so the column with the fewest values is the person's.
    for at in sorted(named, key=head.distinct):
        rows, people = _rows_and_people(head, at)
        if rows > people and (rows <= _MOST_ROWS_EACH * people or _fixes_traits(head, at, roles)):
            found.is_named = True
            return _take(head, at, rows, people, found)
    if any(head.distinct(at) == head.rows and naming.names_a_human(names[at]) for at in named):
        return []
    doubtful = None
    for at in others if len(names) <= MOST_COLUMNS else ():
        is_named = naming.is_named_as_identifier(names[at])
        if naming.names_a_thing(names[at]) or not (is_named or _could_number_people(head, at)):
            continue
        rows, people = int((head.codes(at) >= 0).sum()), head.distinct(at)
        if _MANY_PEOPLE <= people < rows <= _MOST_ROWS_EACH * people and _may_identify(head, at):
            if _fixes_traits(head, at, roles):
                return _take(head, at, rows, people, found)
            doubtful = at if is_named and doubtful is None else doubtful
    if doubtful is not None:
        found.keys["identifier"] = []
        found.who = Question(
            None,
            f"Values of {quoted(names[doubtful])} repeat, but their rows do not look like one person's, so "
            f"each row counts. If it names a person, make it the {quoted('identifier')} in the mapping.",
            safe=True,
        )
    return []


def _take(head: Head, at: int, rows: int, people: int, found: Repeats) -> list[int]:
    name, unnamed = head.table.names[at], float((head.codes(at) < 0).mean())
    found.keys["identifier"] = name
    lost = f" The {unnamed:.0%} of rows without a value are left out." * (unnamed >= 0.005)
    found.who = Question(
        None,
        f"Values of {quoted(name)} repeat: {rows:,} rows have {people:,}. It is taken as the identifier of a "
        f"person, and one row is kept for each.{lost} {_NOT_ONE_PERSON}",
        safe=unnamed < 1 - _NEARLY_ALL,
    )
    return [at]


def _may_identify(head: Head, at: int) -> bool:
    numbers = head.numbers(at)
    numbers = numbers[~np.isnan(numbers)]
    counts_visits = head.distinct(at) <= _MOST_ROWS_EACH and naming.counts_visits(head.table.names[at])
    return head.distinct(at) >= _FEWEST_PEOPLE and not counts_visits and bool((numbers % 1 == 0).all())


def _could_number_people(head: Head, at: int) -> bool:
    """Single words, or whole numbers that are long or stand in blocks. No date, and no age."""
    from kinscore.data.parse.dates import looks_like_date

    numbers = head.numbers(at)
    if _FIXED_TRAIT.search(words_of(head.table.names[at])) or not len(numbers):
        return False
    if np.isnan(numbers).all():
        first = head.cells(at).drop_nulls().head(3).cast(pl.String)
        return all(re.fullmatch(r"[\w/#-]*", cell) and not looks_like_date(cell) for cell in first)
    if (numbers % 1 != 0).any():
        return False
    return bool(numbers.min() >= 1e4 or 1 + np.count_nonzero(np.diff(numbers)) == head.distinct(at))


def _rows_and_people(head: Head, at: int) -> tuple[int, int]:
    """In all of the source, as a panel's second year may begin far down."""
    rows, people = int((head.codes(at) >= 0).sum()), head.distinct(at)
    if head.is_whole or people < rows:
        return rows, people
    cells = (batch.columns[at].cast(pl.String).str.strip_chars().drop_nulls() for batch in head.batches())
    hashes = pl.concat([each.filter(~each.str.to_lowercase().is_in(list(BLANKS))).hash() for each in cells])
    return len(hashes), hashes.n_unique()


def _next_of_each(whose: Ints, order: Any = None) -> tuple[Ints, Ints]:
    """The rows that are followed by another of the same person, and those others."""
    rows = np.lexsort((np.arange(len(whose)) if order is None else order, whose))
    same = (whose[rows[1:]] == whose[rows[:-1]]) & (whose[rows[1:]] >= 0)
    return rows[:-1][same], rows[1:][same]


def _fixes_traits(head: Head, at: int, roles: Roles) -> bool:
    """Whether rows with one value agree beyond chance in age or sex, or in half of the other columns."""
    earlier, later = _next_of_each(head.codes(at))
    others = [other for other in roles.features[:MOST_COLUMNS] if other != at]
    varied = [o for o in others if np.bincount(head.codes(o) + 1).max() < 0.75 * head.rows]
    if len(earlier) < _MANY_PEOPLE:
        return False
    fixed = [o for o in varied if (head.codes(o)[earlier] == head.codes(o)[later]).mean() > 0.97]
    is_trait = any(_FIXED_TRAIT.search(words_of(head.table.names[other])) for other in fixed)
    return is_trait or 2 * len(fixed) >= max(len(varied), 4)


def _copies(head: Head, roles: Roles, found: Repeats) -> list[int]:
    names = head.table.names
    places = [at for at in (*roles.features, roles.label, roles.time) if at is not None]
    if not roles.features or any(
        naming.names_a_human(name) and head.distinct(at) == head.rows for at, name in enumerate(names)
    ):
        return []
    copies = find_copies(head, places[-MOST_COLUMNS:])
    if copies is None:
        return []
    found.keys["identifier"] = [names[at] for at in copies.places]
    doubt = " Some different people may agree in all columns too, so an identifier is better."
    found.who = Question(
        None,
        f"Rows repeat: {copies.share:.0%} are exact copies of an earlier one, far more than by chance, as "
        f"after a join. Copies are taken for one person, and count once.{doubt * (not copies.is_plain)} "
        + _NOT_ONE_PERSON,
        safe=copies.is_plain,
    )
    return copies.places


def _start_of_intervals(head: Head, roles: Roles, whose: Ints | None) -> int | None:
    """The column in which each row begins where the one before it ended."""
    assert roles.time is not None
    stop = head.numbers(roles.time)
    earlier, later = (
        _next_of_each(np.zeros(head.rows, np.int64)) if whose is None else _next_of_each(whose, stop)
    )
    for at in roles.features[:MOST_COLUMNS]:
        start = head.numbers(at)
        goes_on = start[later] > 0
        if (
            goes_on.sum() < _FEWEST_PEOPLE
            or (start <= stop).mean() < _NEARLY_ALL
            or (start == stop).mean() > 0.5
        ):
            continue
        if (start[later] == stop[earlier])[goes_on].mean() > _NEARLY_ALL:
            return at
        # Rows in no order. Whole times have few values, so a late entry could match some by chance.
        is_named = _START.search(words_of(head.table.names[at]))
        if is_named and np.isin(start[start > 0], stop).mean() > 0.99 and (start == 0).mean() > 0.05:
            return at
    return None


def _which_row(head: Head, roles: Roles, whose: Ints, found: Repeats) -> None:
    """Keeping each person's first row would lose an outcome that only a later one holds."""
    assert roles.label is not None
    names, labels = head.table.names, head.codes(roles.label)
    stop = None if roles.time is None else head.numbers(roles.time)
    earlier, later = _next_of_each(whose, stop)
    if not len(earlier) or head.distinct(roles.label) > _FEWEST_PEOPLE:
        return
    if roles.time is not None and stop is not None and (stop[earlier] < stop[later]).mean() > 0.1:
        found.keys |= {"keep": "latest", "dated_by": names[roles.time]}
        varying = [
            names[at]
            for at in roles.features[:MOST_COLUMNS]
            if at not in found.no_features and (head.codes(at)[earlier] != head.codes(at)[later]).any()
        ]
        recurs = len(set(labels[earlier].tolist()) - {-1}) > 1
        doubts = [f"{listed(varying)} would then be as late in follow-up, not as at its start"] * bool(
            varying
        )
        doubts += ["an event in an earlier row would be lost"] * recurs
        found.which = Question(
            None,
            f"A person's rows are intervals of follow-up, and the one with the longest "
            f"{quoted(names[roles.time])} is kept."
            + f" But {', and '.join(doubts)}. Export one row for each person, with the features at the start "
            "and the time of the first event." * bool(doubts),
            safe=not doubts,
        )
        return
    kept_first, kept_last = (np.setdiff1d(np.flatnonzero(labels >= 0), rows) for rows in (later, earlier))
    for code in np.setdiff1d(labels[later], [-1, *labels[earlier][labels[earlier] != labels[later]]]):
        first, last = (int((labels[rows] == code).sum()) for rows in (kept_first, kept_last))
        if last > max(_GROSS * first, first + _FEWEST_PEOPLE):
            found.keys["keep"] = "first"
            found.which = Question(
                None,
                f"One value of {quoted(names[roles.label])} comes only at the end of a person's rows, as if "
                f"they were intervals: {first / len(kept_first):.0%} of people have it in their first row, "
                f'and {last / len(kept_last):.0%} in their last. The first is kept. Set keep = "first" or '
                '"latest" in the mapping, or export one row for each person.',
            )


def one_row_each(head: Head, mapping: SiteMapping, roles: Roles) -> Ints | None:
    """The positions of the rows that a reading under this mapping keeps. None if it keeps all."""
    table = head.table
    places = [at for at in map(table.find, mapping.counted_by()) if at is not None]
    if not places:
        return None
    people, start, findings = People(mapping.keep == "latest"), 0, Findings(table.origin)
    by = table.find(mapping.of(mapping.dated_by).name or mapping.dated_by) if mapping.dated_by else None

    def moments(batch: Batch) -> Any:
        if by is None:
            return np.zeros(len(batch.lines))
        if by == roles.time:
            return NumberReader(table.marks[by], head.entry(by), unit="days").read(batch.columns[by]).values
        return Moments(table.names[by], table.marks[by], mapping, findings, table.days_first.get(by)).read(
            batch.columns[by], batch.lines
        )

    for batch in head.batches():
        whose = persons([batch.columns[at] for at in places])
        usable = whose.each(bool) > 0
        for at in (at for at in (roles.label, roles.time) if at is not None):
            usable &= persons([recoded(batch.columns[at], head.entry(at))]).each(bool) > 0
        people.offer(whose, moments(batch), start, usable)
        start += len(usable)
    return people.chosen() if people.repeats else None


def only(batches: Iterator[Batch], positions: Ints, *, invert: bool = False) -> Iterator[Batch]:
    start = 0
    for batch in batches:
        kept = np.flatnonzero(np.isin(start + np.arange(len(batch.lines)), positions, invert=invert))
        start += len(batch.lines)
        if len(kept):
            yield Batch([column.gather(kept) for column in batch.columns], batch.lines[kept])
