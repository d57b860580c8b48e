"""Which of a site's columns is which of the schema's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from rapidfuzz import fuzz, process

from kinscore.data.draft import people
from kinscore.data.draft.tally import ColumnProfile
from kinscore.data.encode.coding import Rule
from kinscore.data.match import names, units, vocabulary
from kinscore.data.match.categories import guess_codes
from kinscore.data.match.guess import Guess
from kinscore.data.match.numbers import guess_number
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import (
    CategoryColumn,
    ClassLabel,
    ContinuousLabel,
    DateColumn,
    NumberColumn,
)
from kinscore.data.schema.spelling import listed, name_key, quoted, words_of

_MOST_PAIRS = 20_000
"""Past this many pairs of unmatched names, each is compared only with those of the most similar letters."""
_SUITS = 0.5
_FEW_VALUES = 20


def guess_values(column: ColumnProfile, entry: str, rule: Rule | None) -> Guess:
    if rule is None:
        return Guess()
    if isinstance(rule, DateColumn):
        return Guess() if column.is_date else Guess(doubts=["It does not look like dates."], fit=0.3)
    if isinstance(rule, ContinuousLabel):
        low, high = rule.bounds
        rule = NumberColumn(low=low, high=high, unit=rule.unit, missing=rule.missing, values=rule.values)
    if isinstance(rule, NumberColumn):
        return guess_number(column, entry, rule)
    known = rule.values | dict.fromkeys(rule.missing, "")
    if isinstance(rule, ClassLabel):
        return guess_codes(column, rule.classes, known, entry, 0)
    return guess_codes(
        column, rule.categories, known, entry, 0.5 if rule.other else 0.02, rule.optional or not rule.other
    )


def name_similarity(first: str, second: str) -> float:
    """With or without the units that end the names."""
    whole = names.similarity(names.words(first), names.words(second))
    (a, unit_a), (b, unit_b) = units.split_unit(first), units.split_unit(second)
    return max(whole, 0.98 * names.similarity(a, b)) if unit_a or unit_b else whole


def near_pairs(left: Sequence[str], right: Sequence[str]) -> list[tuple[str, str]]:
    most, keys = max(_MOST_PAIRS // max(len(left), 1), 3), [name_key(name) for name in right]
    return [
        (name, right[at])
        for name in left
        for _, _, at in process.extract(name_key(name), keys, scorer=fuzz.ratio, limit=most)
    ]


def pair_off(
    wanted: Mapping[str, Rule | None], columns: Mapping[str, ColumnProfile], schema: Schema
) -> dict[str, tuple[str, Guess]]:
    by_key = {name_key(own): own for own in columns}
    found: dict[str, tuple[str, Guess]] = {}
    free = dict(columns)
    for entry, rule in wanted.items():
        spellings = (entry, *schema.aliases.get(entry, ()))
        alike = (each if each in columns else by_key.get(name_key(each)) for each in spellings)
        if own := next((each for each in alike if each in free), None):
            found[entry] = own, guess_values(free.pop(own), entry, rule)
    plain = _without_shared_affix(columns)
    pairs = {
        (entry, own): (
            _likeness(entry, wanted[entry], plain[own], schema),
            guess_values(free[own], entry, wanted[entry]),
        )
        for entry, own in near_pairs([entry for entry in wanted if entry not in found], list(free))
    }
    # Values that suit decide between names that are equally close.
    scores = [
        (0.99 * max(score, names.SURE * guess.is_telling) * (0.8 + 0.2 * guess.fit), entry, own)
        for (entry, own), (score, guess) in pairs.items()
        if score >= names.SURE or guess.is_telling or (score >= names.POSSIBLE and guess.fit >= 0.3)
    ]
    partners = Counter(side for _, entry, own in scores for side in ((entry, None), (None, own)))
    for entry, (own, _, rival) in names.best_pairs(scores).items():
        score, guess = pairs[entry, own]
        guess.keys["name"] = own
        is_alone = partners[entry, None] == partners[None, own] == 1 and guess.fit >= _SUITS
        bare = units.split_unit(entry)[0], units.split_unit(plain[own])[0]
        is_measurement = columns[own].spread is not None and len(columns[own].values) not in range(1, 13)
        if score >= names.SURE:
            guess.reasons.insert(0, f"{quoted(own)} is taken, as its name means the same.")
        elif guess.is_telling and (score >= names.POSSIBLE or is_alone) and not _is_qualified(own):
            guess.reasons.insert(0, f"{quoted(own)} is taken, as it has the schema's categories.")
        elif is_alone and names.only_says_more(*bare, is_measurement):
            guess.reasons.insert(0, f"{quoted(own)} is taken, as no other name is near, and its values suit.")
        else:
            guess.doubts.insert(0, f"{quoted(own)} is taken, but its name is only partly alike.")
        if rival:
            guess.doubts.insert(0, f"The match with {quoted(own)} is close to one with {quoted(rival)}.")
        found[entry] = own, guess
    return found


def _without_shared_affix(own: Collection[str]) -> dict[str, str]:
    """Each name less a first or last word that most have, such as a table's name."""
    parts = {name: words_of(name).split() for name in own}
    plain = {name: name for name in own}
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        ends = Counter(words[end] for words in parts.values() if len(words) > 1)
        for affix, count in ends.most_common(1):
            if count > max(2, len(own) / 2) and not units.named_unit(affix):
                parts = {
                    name: words[rest] if words[1:] and words[end] == affix else words
                    for name, words in parts.items()
                }
                plain = {name: " ".join(words) for name, words in parts.items()}
    return plain


def _is_qualified(name: str) -> bool:
    return not vocabulary.QUALIFIERS.isdisjoint(names.in_common_words(names.words(name)))


def _likeness(entry: str, rule: Rule | None, own: str, schema: Schema) -> float:
    spellings = [entry, *schema.aliases.get(entry, ())]
    if isinstance(rule, CategoryColumn) and len(rule.categories) == 2:
        # A flag named "female" is the column "sex".
        spellings += [category for category in rule.categories if len(category) > 3]
    score = max(name_similarity(spelling, own) for spelling in spellings)
    is_identifier = entry == schema.identifier and people.is_named_as_identifier(own)
    is_label = entry == schema.label_name and name_similarity("outcome", own) >= names.SURE
    return max(score, names.POSSIBLE * (is_identifier or is_label))


def unmatched(entry: str, rule: Rule | None, unused: Mapping[str, ColumnProfile], is_feature: bool) -> Guess:
    suited = [
        own
        for own, column in list(unused.items())[:200]
        if rule is None or (not _is_identifier(column) and guess_values(column, entry, rule).fit >= _SUITS)
    ]
    if len(suited) == 1 and rule is not None and not is_feature:
        guess = guess_values(unused[suited[0]], entry, rule)
        guess.keys["name"] = suited[0]
        guess.doubts.insert(0, f"{quoted(suited[0])} is taken, only because no other unused column suits.")
        return guess
    guess = Guess({"absent": is_feature}, ["No column has a name like it."])
    others = [
        own
        for own, column in unused.items()
        if not (_is_identifier(column) or column.is_date) and (not is_feature or _may_hold(column, rule))
    ]
    if candidates := suited or others:
        guess.doubts.append(
            f'If it is {listed(candidates, 4)} or another unused column, give that as its "name".'
        )
    elif not is_feature:
        guess.doubts.append("No column is left for it, and the study needs it. Add it to the export.")
    return guess


def _is_identifier(column: ColumnProfile) -> bool:
    return people.is_named_as_identifier(column.name) and not 0 < len(column.values) <= _FEW_VALUES


def _may_hold(column: ColumnProfile, rule: Rule | None) -> bool:
    """Values in an unknown unit or coding suit nothing, but there are about as many of them."""
    if isinstance(rule, CategoryColumn):
        return len(rule.categories) / 2 < len(column.values) <= 2 * len(rule.categories) + 20 * rule.other
    spread = (column.measured or column).spread
    if isinstance(rule, NumberColumn) and rule.high - rule.low == 1:
        return 0 < len(column.values) <= 3 or (spread is not None and not spread.whole) or bool(column.units)
    return spread is not None and spread.distinct > 2
