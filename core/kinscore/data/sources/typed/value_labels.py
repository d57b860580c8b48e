"""Codes that a SAS, Stata or SPSS file labels, such as 1 for "male", as what they stand for."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from kinscore.data.mapping import ColumnMapping, SiteMapping
from kinscore.data.parse.cells import Distinct
from kinscore.data.parse.numerals import readings
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import CategoryColumn, ClassLabel, Rule
from kinscore.data.schema.scale_ends import Ends, in_words, matched
from kinscore.data.schema.spelling import BLANKS, code_key, is_numeral, listed, quoted, tidy
from kinscore.data.sources.table import Batch, Table
from kinscore.errors import InputError

_OWN_NUMBER = re.compile(r"^[\[(]?-?\d+(?:[\]).:=]|\s-|(?=\s[A-Z]))\s*(?=\D)|\s*[\[(]-?\d+[\])]$")
"""As in "9. Refused" or "Refused (9)"."""
_THEN = r"\.?(?:$| ?[/,;:(-]| or )"
_NO_ANSWER = re.compile(
    r"(?:(?:system |sys|user |item |value |data )?missing(?: value| data| answer)?|unknown|blank"
    r"|(?:do|does|did) ?no?t (?:know|remember|recall|apply|answer|want to (?:answer|say))"
    r"|(?:can ?no?t|unable to) (?:say|tell|remember|recall|answer|choose|be (?:assessed|determined))"
    r"|(?:prefers?|would rather|rather) not(?: to)?(?: say| answer)?"
    r"|(?:refus|declin)\w+ to (?:say|answer|respond)|answer refused"
    r"|(?:not |un)(?:known|done|measured|recorded|available|applicable|assessed|reported|tested|stated|given"
    r"|asked|answered|ascertained|collected|documented|specified|in universe)"
    r"|no (?:answer|response|reply|data|information|result)|non-?response|inap(?:plicable|p)?"
    r"|(?:valid |legitimate )?skip(?:ped)?|dk|n/?a|n\.a|iap|niu"
    r"|weiss nicht|keine angabe|k\. ?a|unbekannt|trifft nicht zu|(?:angabe )?verweigert|fehlend"
    r"|ne sai[st] pas|nsp|sans (?:réponse|objet)|non renseigné|inconnu|manquant"
    r"|n[oã]o? sabe|no (?:contesta|responde|aplica)|ns|desconocido|non s[ao]|non risponde|weet niet|onbekend"
    rf"){_THEN}"
)
_PERHAPS_NO_ANSWER = re.compile(rf"(?:refus(?:ed|al)?|declined|unsure|not sure|no opinion){_THEN}")
"""These can also be the middle of a scale, or what became of an application."""
_FEW_OUTCOMES = 3


def apply_value_labels(table: Table, schema: Schema | None, mapping: SiteMapping) -> None:
    """Under a schema, a code's meaning depends on the file's labels alone, and on no other row."""
    if not table.value_labels:
        return
    first, batches = table.peek(), table.batches
    assert first is not None
    rules, aliases = (schema.rules(), schema.aliases) if schema else ({}, {})
    bound = {
        at: name
        for name in (*mapping.columns, *rules)
        for own in (mapping.of(name).name or name, *aliases.get(name, ()))
        for at in table.find_all(own)
    }
    words: dict[int, dict[str, str]] = {}
    for at, declared in table.value_labels.items():
        name = bound.get(at, "")
        rule, site = rules.get(name), mapping.of(name)
        if schema is not None and rule is None:
            continue
        labels = {_key(code): label for code, label in declared.items() if label.strip()}
        gaps = _without_an_answer(labels)
        answers = {code: label for code, label in labels.items() if code not in gaps}
        # Codes that share a label are told apart only as codes.
        are_words = (
            schema is None
            and len(set(map(tidy, answers.values()))) == len(answers)
            and BLANKS.union(labels).issuperset(map(_key, Distinct.of(first.columns[at]).texts))
        )
        words[at] = _meant(labels, gaps, rule, site, are_words)
        place = f"{table.origin}, column {quoted(table.names[at])}"
        if emptied := [labels[code] for code, word in words[at].items() if not word]:
            table.notes.append(
                f"{place}: what is labelled {listed(emptied)} is missing. To keep such a code, list it under "
                '"values" in the mapping.'
            )
        codes = {code: label for code, label in answers.items() if code not in words[at] | site.values}
        if (ends := _ends(codes)) and schema is None:
            table.scale_ends[at] = dict(sorted(_converted(ends, site).items()))
        elif ends and schema and name in schema.scale_ends:
            table.notes += _compared(place, ends, schema.scale_ends[name], site)

    def relabelled() -> Iterator[Batch]:
        for batch in batches:
            columns = [
                _replaced(column, words[at]) if words.get(at) else column
                for at, column in enumerate(batch.columns)
            ]
            yield Batch(columns, batch.lines)

    table.marks = ["." if words.get(at) else mark for at, mark in enumerate(table.marks)]
    table.batches = relabelled()


def _key(code: str) -> str:
    return code_key(code.removesuffix(".0"))


def _without_an_answer(labels: Mapping[str, str]) -> set[str]:
    """The codes whose labels say that there is no answer."""
    plain = {
        code: re.sub("['\N{RIGHT SINGLE QUOTATION MARK}`]", "", _OWN_NUMBER.sub("", tidy(label))).casefold()
        for code, label in labels.items()
    }
    # Not the dots by which some files leave the middle of a scale without a word.
    gaps = {code for code, label in plain.items() if _NO_ANSWER.match(label) or label in ("nan", "null")}
    doubtful = {code for code, label in plain.items() if _PERHAPS_NO_ANSWER.match(label)}
    answers = labels.keys() - gaps - doubtful
    numbers = {float(code) for code in answers if is_numeral(code)}
    are_outcomes = 0 < len(answers) <= _FEW_OUTCOMES and "yes" not in plain.values()

    def is_an_answer(code: str) -> bool:
        """It stands between two answers, or is numbered on from a few, as 2 "Refused" from 1 "Granted"."""
        if not is_numeral(code):
            return are_outcomes
        number, run = float(code), sorted(numbers | {float(code)})
        is_run = number >= 0 and run[-1] - run[0] == len(numbers)
        return {number - 1, number + 1} <= numbers or (are_outcomes and is_run)

    return gaps | {code for code in doubtful if not is_an_answer(code)}


def _meant(
    labels: Mapping[str, str], gaps: set[str], rule: Rule | None, site: ColumnMapping, are_words: bool
) -> dict[str, str]:
    """The codes that give way to their labels, or to an empty cell. What is stated by name comes first."""
    mapped = set(map(code_key, (*site.missing, *site.values)))
    stated = mapped.union(map(code_key, (*rule.missing, *getattr(rule, "values", ())) if rule else ()))
    known = stated
    if isinstance(rule, CategoryColumn | ClassLabel):
        are_words = True
        known = stated.union(map(code_key, rule.classes if isinstance(rule, ClassLabel) else rule.categories))
    # Stata's `encode` numbers the distinct texts of a column, even where those are numbers themselves.
    are_numbers = all(
        readings(labels[code]) or code_key(labels[code]) in BLANKS for code in labels.keys() - gaps
    )
    are_numbers = are_numbers and any(map(readings, labels.values()))
    shared, words = Counter(map(code_key, labels.values())), {}
    for code, label in labels.items():
        is_named = code_key(label) in known and not (code in known and shared[code_key(label)] > 1)
        if code in (mapped if are_words else stated) or (code in known and not is_named):
            continue
        if code in gaps and not is_named:
            words[code] = ""
        elif is_named or are_words or are_numbers:
            words[code] = label
    return words


def _ends(labels: Mapping[str, str]) -> Ends:
    """Empty unless the labels are words for a scale. "90 or over" is an amount."""
    words = {
        float(code): _OWN_NUMBER.sub("", tidy(label)) for code, label in labels.items() if is_numeral(code)
    }
    ends = {number: words[number] for number in (min(words), max(words))} if words else {}
    return ends if len(set(ends.values())) == 2 and not re.search(r"\d", "".join(ends.values())) else {}


def _converted(ends: Ends, site: ColumnMapping) -> Ends:
    return {round(number * site.scale + site.offset, 6): word for number, word in ends.items()}


def _compared(place: str, ends: Ends, agreed: Ends, site: ColumnMapping) -> list[str]:
    """Raises `InputError` where the same words stand at other numbers. Other words give a warning."""
    seen = f"{place}: its labels are {in_words(ends)}, but the agreed ones are {in_words(agreed)}."
    if (meant := matched(ends, agreed)) is None:
        return [f"{seen} Check that the scale runs the same way."]
    read = [number * site.scale + site.offset for number in ends]
    if all(math.isclose(one, other, abs_tol=1e-3) for one, other in zip(read, meant, strict=True)):
        return []
    low, high = ends
    scale = (meant[1] - meant[0]) / (high - low)
    raise InputError(
        f"{seen} To make them agree, give the column scale = {scale:g} and "
        f"offset = {meant[0] - scale * low:g} in the mapping."
    )


def _replaced(column: pl.Series, words: Mapping[str, str]) -> pl.Series:
    distinct = Distinct.of(column)
    texts = [words.get(_key(text), text) for text in distinct.texts]
    return pl.Series(texts, dtype=pl.String).gather(distinct.index)
