"""The schema's entries that no name is like: absent, or one of the columns that are left."""

from collections.abc import Collection, Mapping
from itertools import islice

from kinscore.data.encode.coding import Rule
from kinscore.data.match import names, pairing, units
from kinscore.data.match.categories import is_unknown
from kinscore.data.match.guess import MAY_FIT, SUITS, Guess, SiteColumn
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import (
    CategoryColumn,
    ClassLabel,
    ContinuousLabel,
    DateColumn,
    NumberColumn,
    label_rules,
)
from kinscore.data.schema.spelling import listed, quoted
from kinscore.data.survey import naming

_MOST_TRIED = 50
"""Past this many columns left, any could be the one."""
_MOST_NAMED = 4
_FEW_VALUES = 20


def settle_leftovers(
    rules: Mapping[str, Rule | None],
    found: Mapping[str, Guess],
    columns: Mapping[str, SiteColumn],
    schema: Schema,
) -> dict[str, Guess]:
    """A guess for each entry not yet found. `columns` are those that are unused, or taken only in doubt."""
    wanted = {entry: rule for entry, rule in rules.items() if entry not in found}
    if not wanted:
        return {}
    taken = {guess.keys.get("name"): entry for entry, guess in found.items()}
    # A column whose name holds all of its own entry's is hardly another's, unless the names suggest so.
    spoken_for = {own for own in columns if own in taken and _holds_name(own, taken[own])}
    variants = spoken_for | _variants({entry: rules[entry] for entry in rules if entry in found}, columns)
    left, guesses = dict(columns), {}
    needed = {*(label_rules(schema.label) if schema.label else ()), *schema.cohort}
    optional = {*schema.columns, *(rules.keys() - needed)} - {schema.dated_by}
    for entry, rule in wanted.items():
        candidates = _candidates(entry, rule, left, variants if entry in optional else spoken_for)
        if entry in optional:
            # That no column suits is a guess from its values, unless the schema expects sites to lack it.
            is_sure = entry not in schema.columns or entry in schema.may_be_absent
            unused = [own for own in left if own not in taken and not naming.is_named_as_identifier(own)]
            guesses[entry] = _not_found(candidates or unused * (not is_sure), is_absent=True)
        elif rule is not None and len(candidates) == 1 and candidates[0] not in taken:
            guesses[entry] = _by_elimination(entry, rule, left[candidates[0]])
            if not guesses[entry].doubts:
                del left[candidates[0]]
        else:
            guesses[entry] = _not_found(candidates or list(left), is_absent=False)
    return guesses


def _not_found(candidates: list[str], is_absent: bool) -> Guess:
    guess = Guess({"absent": is_absent}, ["No column has a name like it."])
    if candidates:
        way_out = f'If it is {listed(candidates)} or another column, give that as its "name".'
        guess.doubts.append("It is taken as absent at this site. " * is_absent + way_out)
    elif is_absent:
        guess.reasons.append("No unused column could be it.")
    else:
        guess.doubts.append("No column is left for it, and the study needs it. Add it to the export.")
    return guess


def _by_elimination(entry: str, rule: Rule, column: SiteColumn) -> Guess:
    guess = pairing.guess_values(column, entry, rule)
    guess.keys["name"] = own = column.name
    # A name such as `y` promises no meaning that the site's name could contradict.
    if pairing.says_only_label(entry) and guess.fit >= SUITS and not pairing.is_negated(own):
        guess.reasons.insert(
            0, f"{quoted(own)} is taken, as no other column is left that could be the label."
        )
    else:
        guess.doubts.insert(0, f"{quoted(own)} is taken, only because no other unused column suits.")
    return guess


def _candidates(
    entry: str, rule: Rule | None, columns: Mapping[str, SiteColumn], variants: Collection[str]
) -> list[str]:
    def could_be(own: str) -> bool:
        column, alike = columns[own], pairing.name_likeness(entry, own)
        is_identifier = naming.is_named_as_identifier(own) and not 0 < len(column.values) <= _FEW_VALUES
        if alike.shared or rule is None:
            return True
        if is_identifier or (own in variants and not alike.score):
            return False
        if column.is_date or isinstance(rule, DateColumn):
            return column.is_date and isinstance(rule, DateColumn)
        return alike.score >= names.POSSIBLE or _may_hold(
            column, rule, pairing.guess_values(column, entry, rule).fit
        )

    found = list(islice(filter(could_be, islice(columns, _MOST_TRIED)), _MOST_NAMED))
    return [*found, *islice(columns, _MOST_TRIED, _MOST_TRIED + _MOST_NAMED)][:_MOST_NAMED]


def _may_hold(column: SiteColumn, rule: Rule, fit: float) -> bool:
    """Values in an unknown coding suit nothing, but there are about as many of them."""
    count = sum(not is_unknown(code, len(column.values)) for code in column.values)
    spread = (column.measured or column).spread_without_codes
    if isinstance(rule, CategoryColumn | ClassLabel):
        wanted = len(rule.categories if isinstance(rule, CategoryColumn) else rule.classes)
        spare = _FEW_VALUES * (isinstance(rule, CategoryColumn) and (rule.other or wanted == 1))
        is_as_many = min(wanted / 2, wanted - 1) < count <= 1.5 * wanted + spare
        return is_as_many or (fit > SUITS and (spread is None or count == 1))
    if isinstance(rule, ContinuousLabel):
        return spread is not None and spread.distinct > 2 and fit >= MAY_FIT
    assert isinstance(rule, NumberColumn)
    steps = rule.high - rule.low
    if count == 2 and (spread is None or (spread.whole and spread.most <= 2)):
        return steps <= 2
    if spread is None:
        return steps <= _FEW_VALUES and steps / 2 < count <= steps + 2
    # Years counted from 1 at one site may be calendar years at another.
    is_shifted = spread.whole and 2 < steps / 2 < spread.most - spread.least <= steps <= _FEW_VALUES
    return fit >= MAY_FIT or is_shifted


def _variants(matched: Mapping[str, Rule | None], columns: Mapping[str, SiteColumn]) -> set[str]:
    """Such as `spouse age` beside `age`. That is an age, and so none of the schema's other columns."""
    return {
        own
        for own, entry in pairing.near_pairs(list(columns)[:_MOST_TRIED], list(matched))
        if _has_words_in_front(own, entry)
        and pairing.guess_values(columns[own], entry, matched[entry]).fit >= SUITS
    }


def _holds_name(own: str, entry: str) -> bool:
    alike = pairing.name_likeness(entry, own)
    return bool(alike.shared and not alike.lacks)


def _has_words_in_front(own: str, entry: str) -> bool:
    words, end = (names.in_common_words(units.split_unit(name)[0]) for name in (own, entry))
    # `hospital days` is no kind of `day`.
    return 0 < len(end) < len(words) and words[-len(end) :] == end and not units.named_unit(words[-1])
