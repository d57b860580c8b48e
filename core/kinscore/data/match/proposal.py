"""A site's mapping, drafted from its data and the agreed schema. Nothing leaves the site."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tomli_w
from rapidfuzz import fuzz, process

from kinscore.data.draft import people
from kinscore.data.draft.tally import ColumnProfile, Tally, tally_rows
from kinscore.data.encode.coding import Rule
from kinscore.data.encode.encoding import name_columns
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import ColumnMapping, SiteMapping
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
    EventLabel,
    NumberColumn,
)
from kinscore.data.schema.documents import comment
from kinscore.data.schema.spelling import listed, name_key, quoted
from kinscore.data.source import Source
from kinscore.data.sources.gallery import Gallery
from kinscore.data.sources.readers import open_source
from kinscore.data.sources.table import Table

_PREFACE = (
    "DRAFT of this site's private mapping. It quotes the data, so keep it at the site. Settle each line that "
    "starts with CHECK, then run `kinscore schema check`. A column that needs no entry has none."
)
_MOST_PAIRS = 20_000
"""Past this many pairs of unmatched names, each is compared only with those of the most similar letters."""
_SUITS = 0.5


@dataclass(frozen=True)
class Proposal:
    options: Mapping[str, Any]
    """How the source is read."""
    guesses: Mapping[str, Guess]
    """By the schema's names."""
    unused: list[str]

    @property
    def mapping(self) -> SiteMapping:
        entries = {name: keys for name in self.guesses if (keys := self._entry(name))}
        return SiteMapping.checked({**self.options, "columns": entries}, "The drafted mapping")

    @property
    def questions(self) -> list[str]:
        """What a person must settle."""
        return [
            f"{quoted(name)}: {' '.join(each.doubts)}" for name, each in self.guesses.items() if each.doubts
        ]

    def _entry(self, name: str) -> dict[str, Any]:
        return ColumnMapping.model_validate(self.guesses[name].keys).model_dump(exclude_defaults=True)

    def to_toml(self) -> str:
        blocks = [comment(_PREFACE) + tomli_w.dumps({"format": 1, **self.options})]
        for name, guess in self.guesses.items():
            if (keys := self._entry(name)) or guess.doubts:
                notes = [" ".join(guess.reasons), *(f"CHECK: {doubt}" for doubt in guess.doubts)]
                values = keys.pop("values", None)
                table = tomli_w.dumps({"columns": {name: keys}})
                codes = tomli_w.dumps({"columns": {name: {"values": values}}}) if values else ""
                blocks.append("".join(map(comment, notes)) + table + codes)
        if self.unused:
            blocks.append(comment(f"Not used: {listed(self.unused, 100)}."))
        return "\n".join(blocks)


def propose_mapping(
    name: str, source: Source, schema: Schema, reading: SiteMapping | None = None
) -> Proposal:
    """Guess how a source meets the schema. What `reading` already states is kept."""
    reading = reading or SiteMapping()
    table = _open(name, source, schema, reading)
    rules = _rules(schema)
    guesses = {
        entry: Guess(keys.model_dump(), ["As the given mapping has it."])
        for entry, keys in reading.columns.items()
    }
    taken = {name_key(keys.name or entry) for entry, keys in reading.columns.items() if not keys.absent}
    columns = {own: column for own, column in _profiles(table).items() if name_key(own) not in taken}
    if table.label and schema.label_name and schema.label_name not in guesses:
        guesses[schema.label_name] = _values(
            columns.pop(table.label), schema.label_name, rules[schema.label_name]
        )
    wanted = {entry: rule for entry, rule in rules.items() if entry not in guesses}
    for entry, (own, guess) in _pair_off(wanted, columns, schema).items():
        guesses[entry] = guess
        del wanted[entry], columns[own]
    for entry, rule in wanted.items():
        guesses[entry] = _unmatched(entry, rule, columns, entry in schema.columns)
    options = table.dialect | reading.model_dump(mode="json", exclude={"columns"}, exclude_defaults=True)
    if set(table.marks) - {None} == {","}:
        options["decimal"] = ","
    used = {guess.keys.get("name") for guess in guesses.values()}
    in_order = {entry: guesses[entry] for entry in rules | guesses}
    return Proposal(options, in_order, [own for own in columns if own not in used])


def _open(name: str, source: Source, schema: Schema, reading: SiteMapping) -> Table:
    expected = [reading.of(entry).name or entry for entry in schema.names]
    # Without the schema, a file's value labels arrive as words, which say more than their codes.
    table = open_source(name, source, expected, reading, schema=schema if schema.images else None)
    if isinstance(table, Gallery):
        table = table.labelled_by_masks() if schema.label and schema.label.kind == "mask" else table.table
    findings = Findings(table.origin)
    name_columns(table, reading.order or schema.order * (len(schema.order) == len(table.names)), findings)
    if not table.headed and table.label and len(table.names) == len(schema.columns) + 1:
        table.names = [*schema.columns, table.label]
    return table


def _profiles(table: Table) -> dict[str, ColumnProfile]:
    """Of the columns that a mapping can name."""
    counts = Counter(table.names)
    tallies = {
        at: Tally(own, table.marks[at], ColumnMapping(), table.origin)
        for at, own in enumerate(table.names)
        if own and counts[own] == 1
    }
    tally_rows(table, tallies)
    return {table.names[at]: tally.finish() for at, tally in tallies.items()}


def _rules(schema: Schema) -> dict[str, Rule | None]:
    """All that the schema reads. The identifier, and the column that orders a person's rows, have no rule."""
    label, rules = schema.label, dict[str, Rule | None]()
    if isinstance(label, EventLabel):
        rules = {label.name: label.as_classes, label.time.name: label.time.as_number}
    elif label:
        rules = {label.name: label}
    return rules | dict.fromkeys(filter(None, (schema.identifier, schema.dated_by))) | dict(schema.columns)


def _values(column: ColumnProfile, entry: str, rule: Rule | None) -> Guess:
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
    return guess_codes(column, rule.categories, known, entry, 0.2 if rule.other else 0.02)


def name_similarity(first: str, second: str) -> float:
    """With or without the units that end the names."""
    whole = names.similarity(names.words(first), names.words(second))
    (a, unit_a), (b, unit_b) = units.split_unit(first), units.split_unit(second)
    return max(whole, 0.98 * names.similarity(a, b)) if unit_a or unit_b else whole


def _pair_off(
    wanted: Mapping[str, Rule | None], columns: Mapping[str, ColumnProfile], schema: Schema
) -> dict[str, tuple[str, Guess]]:
    by_key = {name_key(own): own for own in columns}
    found: dict[str, tuple[str, Guess]] = {}
    free = dict(columns)
    for entry, rule in wanted.items():
        spellings = (entry, *schema.aliases.get(entry, ()))
        alike = (each if each in columns else by_key.get(name_key(each)) for each in spellings)
        if own := next((each for each in alike if each in free), None):
            found[entry] = own, _values(free.pop(own), entry, rule)
    rest = [entry for entry in wanted if entry not in found]
    most = max(_MOST_PAIRS // max(len(rest), 1), 3)
    pairs: dict[tuple[str, str], tuple[float, Guess]] = {}
    for entry in rest:
        for own, _, _ in process.extract(
            entry, list(free), scorer=fuzz.ratio, processor=name_key, limit=most
        ):
            pairs[entry, own] = (
                _likeness(entry, wanted[entry], free[own], schema),
                _values(free[own], entry, wanted[entry]),
            )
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
        if score >= names.SURE:
            guess.reasons.insert(0, f"{quoted(own)} is taken, as its name means the same.")
        elif guess.is_telling and (score >= names.POSSIBLE or is_alone) and not _is_qualified(own):
            guess.reasons.insert(0, f"{quoted(own)} is taken, as it has the schema's categories.")
        elif is_alone and names.only_says_more(units.split_unit(entry)[0], units.split_unit(own)[0]):
            guess.reasons.insert(0, f"{quoted(own)} is taken, as no other name is near, and its values suit.")
        else:
            guess.doubts.insert(0, f"{quoted(own)} is taken, but its name is only partly alike.")
        if rival:
            guess.doubts.insert(0, f"The match with {quoted(own)} is close to one with {quoted(rival)}.")
        found[entry] = own, guess
    return found


def _is_qualified(name: str) -> bool:
    return not vocabulary.QUALIFIERS.isdisjoint(names.in_common_words(names.words(name)))


def _likeness(entry: str, rule: Rule | None, column: ColumnProfile, schema: Schema) -> float:
    spellings = [entry, *schema.aliases.get(entry, ())]
    if isinstance(rule, CategoryColumn) and len(rule.categories) == 2:
        # A flag named "female" is the column "sex".
        spellings += [category for category in rule.categories if len(category) > 3]
    score = max(name_similarity(spelling, column.name) for spelling in spellings)
    is_identifier = entry == schema.identifier and people.is_named_as_identifier(column.name)
    is_label = entry == schema.label_name and name_similarity("outcome", column.name) >= names.SURE
    return max(score, names.POSSIBLE * (is_identifier or is_label))


def _unmatched(entry: str, rule: Rule | None, unused: Mapping[str, ColumnProfile], is_feature: bool) -> Guess:
    suited = [
        own
        for own, column in list(unused.items())[:200]
        if rule is None
        or (not people.is_named_as_identifier(own) and _values(column, entry, rule).fit >= _SUITS)
    ]
    if len(suited) == 1 and rule is not None and not is_feature:
        guess = _values(unused[suited[0]], entry, rule)
        guess.keys["name"] = suited[0]
        guess.doubts.insert(0, f"{quoted(suited[0])} is taken, only because no other unused column suits.")
        return guess
    guess = Guess({"absent": is_feature}, ["No column has a name like it."])
    others = [
        own
        for own, column in unused.items()
        if not (people.is_named_as_identifier(own) or column.is_date)
        and (not is_feature or _may_hold(column, rule))
    ]
    if candidates := suited or others:
        guess.doubts.append(
            f'If it is {listed(candidates, 4)} or another unused column, give that as its "name".'
        )
    elif not is_feature:
        guess.doubts.append("No column is left for it, and the study needs it. Add it to the export.")
    return guess


def _may_hold(column: ColumnProfile, rule: Rule | None) -> bool:
    """Values in an unknown unit or coding suit nothing, but there are about as many of them."""
    if isinstance(rule, CategoryColumn):
        return len(rule.categories) / 2 < len(column.values) <= 2 * len(rule.categories) + 20 * rule.other
    spread = (column.measured or column).spread
    if isinstance(rule, NumberColumn) and rule.high - rule.low == 1:
        return 0 < len(column.values) <= 3 or (spread is not None and not spread.whole) or bool(column.units)
    return spread is not None and spread.distinct > 2
