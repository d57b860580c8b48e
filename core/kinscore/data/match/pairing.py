"""Which of a site's columns is which of the schema's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from rapidfuzz import fuzz, process

from kinscore.data.encode.coding import Rule
from kinscore.data.match import names, units, vocabulary
from kinscore.data.match.categories import guess_codes, meanings
from kinscore.data.match.guess import MAY_FIT, SUITS, Guess, SiteColumn
from kinscore.data.match.numbers import guess_number
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import (
    CategoryColumn,
    ClassLabel,
    ContinuousLabel,
    DateColumn,
    NumberColumn,
)
from kinscore.data.schema.spelling import name_key, quoted, words_of
from kinscore.data.survey import naming

_MOST_PAIRS = 20_000
"""Past this many pairs of unmatched names, each is compared only with those of the most similar letters."""
_MOST_AFFIXES = 3
_PLAINLY_THE_SAME = 0.86


def guess_values(column: SiteColumn, entry: str, rule: Rule | None) -> Guess:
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
    return name_likeness(first, second).score


def name_likeness(first: str, second: str) -> names.Likeness:
    """With or without the units that end the names."""
    whole = names.likeness(names.words(first), names.words(second))
    (a, unit_a), (b, unit_b) = units.split_unit(first), units.split_unit(second)
    if unit_a and len(b) > 1 and b[-1] in vocabulary.MEASURES and b[-1] not in a:
        b, unit_b = b[:-1], unit_a  # The unit in `deck_sqft` says what `area` does in `deck area`.
    bare = names.likeness(a, b) if unit_a or unit_b else whole
    return max(whole, bare._replace(score=0.98 * bare.score))


def near_pairs(left: Sequence[str], right: Sequence[str]) -> list[tuple[str, str]]:
    most, keys = max(_MOST_PAIRS // max(len(left), 1), 3), [name_key(name) for name in right]
    return [
        (name, right[at])
        for name in left
        for _, _, at in process.extract(name_key(name), keys, scorer=fuzz.ratio, limit=most)
    ]


def pair_off(
    wanted: Mapping[str, Rule | None], columns: Mapping[str, SiteColumn], schema: Schema
) -> dict[str, tuple[str, Guess]]:
    by_key = {name_key(own): own for own in columns}
    found: dict[str, tuple[str, Guess]] = {}
    free = dict(columns)
    for entry, rule in wanted.items():
        spellings = (entry, *schema.aliases.get(entry, ()))
        same = (each if each in columns else by_key.get(name_key(each)) for each in spellings)
        if own := next((each for each in same if each in free), None):
            found[entry] = own, guess_values(free.pop(own), entry, rule)
    plain = _without_shared_affix(columns, wanted)
    pairs = {}
    for entry, own in near_pairs([entry for entry in wanted if entry not in found], list(free)):
        alike = _likeness(entry, wanted[entry], plain[own], free[own], schema)
        if alike.score >= names.POSSIBLE or free[own].words:
            guess = guess_values(free[own], entry, wanted[entry])
            if _strength(alike, guess):
                pairs[entry, own] = alike, guess
    # Values that suit decide between names that are equally close.
    scores = [
        (_strength(alike, guess) * (0.8 + 0.2 * guess.fit), entry, own)
        for (entry, own), (alike, guess) in pairs.items()
    ]
    best = names.best_pairs(scores)
    sure = {entry: own for entry, (own, _, _) in best.items() if pairs[entry, own][0].score >= names.SURE}
    taken = set(sure.values())
    # What is surely another's is no alternative, and nor is a name that differs in more ways.
    partners = Counter(
        side
        for (entry, own), (alike, guess) in pairs.items()
        if entry not in sure and own not in taken
        if guess.is_telling or (alike.shared and not (alike.lacks and alike.adds))
        for side in ((entry, None), (None, own))
    )
    habits = Counter(word for entry, (own, _, _) in best.items() for word in pairs[entry, own][0].adds)
    for entry, (own, _, rival) in best.items():
        alike, guess = pairs[entry, own]
        guess.keys["name"] = own
        is_alone = max(partners[entry, None], partners[None, own]) <= 1 and guess.fit >= SUITS
        # `second_payer` has the categories of `payer`.
        is_narrower = _is_qualified(own) or (alike.shared and alike.adds_in_front and not alike.lacks)
        if len(columns[own].values) == 2 and is_negated(own) and not _may_be_negated(entry):
            guess.doubts.insert(0, f"{quoted(own)} is taken, but its name may say the opposite.")
        elif entry in sure:
            guess.reasons.insert(0, f"{quoted(own)} is taken, as its name means the same.")
        elif guess.is_telling and (alike.score >= names.POSSIBLE or is_alone) and not is_narrower:
            guess.reasons.insert(0, f"{quoted(own)} is taken, as it has the schema's categories.")
        elif is_alone and _means_the_same(alike, habits):
            guess.reasons.insert(0, f"{quoted(own)} is taken, as no other name is near, and its values suit.")
        else:
            guess.doubts.insert(0, f"{quoted(own)} is taken, but its name is only partly alike.")
        if rival:
            guess.doubts.insert(0, f"The match with {quoted(own)} is close to one with {quoted(rival)}.")
        guess.may_be_another = bool(rival or (guess.doubts and alike.score < _PLAINLY_THE_SAME))
        found[entry] = own, guess
    return found


def _strength(alike: names.Likeness, guess: Guess) -> float:
    """Below 1, so that a rival is always looked for. A name that is partly alike is none to a sure one."""
    if alike.score >= names.SURE or guess.is_telling:
        return 0.99 * max(alike.score, names.SURE)
    return 0.9 * alike.score * (alike.score >= names.POSSIBLE and guess.fit >= MAY_FIT)


def _means_the_same(alike: names.Likeness, habits: Counter[str]) -> bool:
    """Whether the words that a site's name lacks or adds leave its meaning as it is.

    An added word often changes it, as in `spouse age` and `age started`. It does not if it only says what is
    measured, or if the site adds it to several names.
    """
    lacks, adds = (
        [word for word in side if word not in vocabulary.MEASURES] for side in (alike.lacks, alike.adds)
    )
    if vocabulary.MEASURES.issuperset(alike.shared) or (alike.lacks and alike.adds and (lacks or adds)):
        return False
    if any(names.is_qualifier(word) or word.isdigit() for word in (*lacks, *adds)):
        return False
    if len(lacks) > len(alike.shared) + 1 or (lacks and all(map(units.named_unit, alike.shared))):
        return False
    return all(habits[word] > 1 for word in adds)


def is_negated(name: str) -> bool:
    words = names.words(name)
    return "of" not in words and any(word in ("no", "not", "non", "never", "without") for word in words[:-1])


def _may_be_negated(name: str) -> bool:
    """Also as `nwhite` and `uninsured` are."""
    return is_negated(name) or name_key(name).startswith(("n", "un"))


def _without_shared_affix(own: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Each name less a first or last word that most have, or that several have and the schema never does."""
    parts = {name: words_of(name).split() for name in own}
    plain = {name: name for name in own}
    known = {word for name in wanted for word in names.words(name)}
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        ends = Counter(words[end] for words in parts.values() if len(words) > 1)
        for affix, count in ends.most_common(_MOST_AFFIXES):
            is_known = any(names.similarity((affix,), (word,)) or affix in word for word in known)
            is_habit = count > len(own) / 2 or not (is_known or names.is_qualifier(affix) or affix.isdigit())
            bare = {name: words[rest] for name, words in parts.items() if words[1:] and words[end] == affix}
            # Beside `age`, the word in `donor age` is there to tell the two apart.
            is_needless = not any(words in bare.values() for words in parts.values())
            if count > 2 and is_habit and is_needless and not units.named_unit(affix):
                parts |= bare
                plain |= {name: " ".join(words) for name, words in bare.items()}
    return plain


def _is_qualified(name: str) -> bool:
    return not vocabulary.QUALIFIERS.isdisjoint(names.in_common_words(names.words(name)))


def _likeness(entry: str, rule: Rule | None, own: str, column: SiteColumn, schema: Schema) -> names.Likeness:
    # The label `y` is not short for `year`.
    spellings = ["label" if entry == schema.label_name == "y" else entry, *schema.aliases.get(entry, ())]
    if isinstance(rule, CategoryColumn) and len(rule.categories) == 2:
        # A flag named "female" is the column "sex".
        spellings += [category for category in rule.categories if len(category) > 3]
    is_identifier = entry == schema.identifier and naming.is_named_as_identifier(own)
    is_label = entry == schema.label_name and says_only_label(own)
    by_role = names.Likeness(names.POSSIBLE * (is_identifier or is_label))
    # And the column "sex" holds the flag "female".
    values = (
        {each for code in column.values for each in (code, *meanings(code))}
        if len(column.values) == 2
        else ()
    )
    is_a_value = len(entry) > 3 and name_key(entry) in values and not _is_qualified(own)
    by_name = max(name_likeness(spelling, own) for spelling in spellings)
    if (is_a_value and not by_name.score) or (is_label and says_only_label(entry)):
        by_role = names.Likeness(names.SURE)
    return max(by_role, by_name)


def says_only_label(name: str) -> bool:
    return name_similarity("outcome", name) >= names.SURE or name_key(name) == "class"
