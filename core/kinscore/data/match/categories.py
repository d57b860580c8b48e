"""A site's codes, each with the schema's category that it most likely means."""

import re
from collections.abc import Collection, Mapping, Sequence

from kinscore.data.draft.inference import NOT_MEASURED
from kinscore.data.draft.tally import FEWEST_ROWS
from kinscore.data.match import names, vocabulary
from kinscore.data.match.guess import Guess, SiteColumn
from kinscore.data.schema.spelling import (
    BLANK_NUMBERS,
    Codebook,
    in_order,
    is_numeral,
    listed,
    name_key,
    value_key,
)

_GROUPS = vocabulary.groups(vocabulary.CATEGORIES)
_MOST_CODES = 200
_RARE = 0.05
_UNKNOWN_CODE = re.compile(r"-\d+|9+|9+[78]")
_CONCEPT_ID = re.compile(r"\d{4,}")
_BELOW = re.compile(r"\b(under|below|less than|up to)\b", re.IGNORECASE)
_ABOVE = re.compile(r"\b(over|above|more than|or more|and over|plus)\b|\+", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_CODE_AND_LABEL = re.compile(r"\d+\W+([^\W\d]\D*)")
_NARROW_BAND = 4
"""In a band as narrow as this, an end that is off by one is another band."""
_NEGATED = re.compile(r"(no|not|non|none|never|without)\b")


def meanings(code: str) -> set[str]:
    phrase = " ".join(names.words(code)) if not is_numeral(value_key(code)) else value_key(code)
    return {group[0] for group in _GROUPS if phrase in group}


def _similarity(code: str, category: str) -> float:
    if meanings(code) & meanings(category):
        return 0.95
    if (labelled := _CODE_AND_LABEL.fullmatch(code)) and not re.search(r"\d", category):
        return _similarity(labelled[1], category)
    # Signs and digits are the whole meaning of "<5" and "10-24".
    code, category = (_ABOVE.sub(">", _BELOW.sub("<", _THOUSANDS.sub("", text))) for text in (code, category))
    if _is_same_band(code, category):
        return 0.9
    marks = [sorted(re.findall(r"[<>≤≥]", text)) + re.findall(r"\d+", text) for text in (code, category)]
    if marks[0] != marks[1] or is_numeral(value_key(code)) or is_numeral(value_key(category)):
        return 0.85 * (marks[0] == marks[1] and len(marks[0]) == 1 and "-" not in code + category)
    first, second = names.words(code), names.words(category)
    negated = {bool(_NEGATED.match(" ".join(each))) for each in (first, second)}
    if not first or not second or (len(negated) > 1 and min(len(code), len(category)) > 1):
        return 0.0
    # An initial is enough among a few categories, as long as no other has it.
    is_short = "".join(second).startswith("".join(first)) or "".join(first).startswith("".join(second))
    is_initials = "".join(first) == "".join(word[0] for word in second)
    # Such as "36 months" and "term_36".
    by_number = names.SURE * any(mark.isdigit() and len(mark) > 1 for mark in marks[0])
    return max(min(names.similarity(first, second), 0.99), names.SURE * (is_short or is_initials), by_number)


def _is_same_band(code: str, category: str) -> bool:
    """Such as "10-19 kg" and "10 to 20", or "<20" and "0-19"."""
    bands = []
    for text in (code, category):
        ends = [int(each) for each in re.findall(r"\d+", text)]
        if "." in text or len(ends) + ("<" in text) != 2:
            return False
        bands.append(ends if len(ends) == 2 else [0, *ends])
    (low, high), (other_low, other_high) = bands
    is_wide = min(high - low, other_high - other_low) > _NARROW_BAND
    return is_wide and abs(low - other_low) <= 1 and abs(high - other_high) <= 1


def translate(
    codes: Collection[str], categories: Sequence[str], subjects: Collection[str] | None
) -> tuple[dict[str, str], list[str]]:
    """A category for as many codes as possible, and the codes for which it is in doubt.

    `subjects` are the names of a column that has just these two categories: under "male" or "died",
    a 1 says which category is meant.
    """
    scores = [
        (score, code, category)
        for code in codes
        for category in categories
        if (score := _similarity(code, category)) >= names.POSSIBLE
    ]
    paired = names.best_pairs(scores)
    found = {code: category for code, (category, _, _) in paired.items()}
    doubted = [code for code, (_, score, rival) in paired.items() if rival or score < names.SURE]
    if subjects is not None and len(codes) <= 2 == len(categories) and (len(found) < len(codes) or doubted):
        answers = _answers(codes, subjects), _answers(categories, subjects)
        if all(answers):
            meant = {answer: category for category, answer in answers[1].items()}
            return {code: meant[answer] for code, answer in answers[0].items()}, []
    return found, doubted


def _answers(codes: Collection[str], subjects: Collection[str]) -> dict[str, bool]:
    """Which of two codes says yes, and which no. Empty if that is not plain."""
    if sorted(map(value_key, codes)) == ["f", "t"]:
        return {code: value_key(code) == "t" for code in codes}
    answers = {}
    for code in codes:
        meant, own = meanings(code), names.words(code)
        is_opposite = value_key(code) in (f"un{value_key(other)}" for other in codes)
        if meant == {"no"} or _NEGATED.match(" ".join(own)) or is_opposite:
            answers[code] = False
        elif (
            "yes" in meant
            or not meant.isdisjoint(map(name_key, subjects))
            or any(names.similarity(own, names.words(each)) >= names.SURE for each in subjects)
        ):
            answers[code] = True
    if len(answers) == 1 < len(codes) and not any(is_numeral(value_key(code)) for code in codes):
        (answer,) = answers.values()
        return dict.fromkeys(codes, not answer) | answers
    return answers if len(set(answers.values())) == len(codes) else {}


def guess_codes(
    column: SiteColumn,
    categories: Sequence[str],
    known: Mapping[str, str],
    subject: str,
    spare_share: float,
    blanks_unknown: bool = True,
) -> Guess:
    """`known` is what the schema reads already, and `spare_share` how much may be left as "other".

    Without `blanks_unknown`, a word such as "refused" is left as "other", as it is at the other sites.
    """
    guess, rows = Guess(), column.values.total()
    if column.is_date or not column.values or len(column.values) > _MOST_CODES + len(categories):
        is_empty = not (column.numbers or column.words)
        return Guess(doubts=["It holds no categories."] * (not is_empty), fit=0)
    book = Codebook([*((name, name) for name in categories), *known.items()])
    counts = {column.spellings.get(key, key): count for key, count in column.by_code().items()}
    meant = {code: book.get(code, "?") for code in counts if book.get(code, "?") != "?"}
    strange = [code for code in counts if code not in meant]
    missing = [code for code in strange if blanks_unknown and is_unknown(code, len(counts))]
    strange = [code for code in strange if code not in missing]
    free = [name for name in categories if name not in meant.values()]
    found, doubted = translate(strange, free, (subject, column.name) if len(categories) == 2 else None)
    left = [code for code in in_order(strange) if code not in found]
    free = [name for name in free if name not in found.values()]
    if found:
        guess.reasons.append("Its codes are matched by spelling and by common meaning.")
    # Once the others are sure, one weak match is settled by there being no other place for it.
    # So are several, if each code is its category with the same letters before or after.
    affixes = {code.casefold().replace(found[code].casefold(), " ") for code in doubted}
    if doubted and (left or len(affixes) > 1 or len(meant) + len(found) < 2 or len(free) > 1):
        guess.doubts.append(f"The match of {listed(doubted)} is weak.")
    own = in_order(code for code in counts if code not in missing)
    # Where the schema lists only "yes", "no" is rightly "other".
    is_opposite = len(own) == 2 and len(categories) == len(left) == 1 and not free and bool(_answers(own, ()))
    # Beside words or concept ids that are the schema's own, a further one is a further category.
    are_ids = all(_CONCEPT_ID.fullmatch(code) for code in left)
    are_words = not any(is_numeral(value_key(code)) for code in left)
    is_further = column.is_native and bool(meant) and (are_ids or are_words)
    left_rows = sum(counts[code] for code in left)
    if left and is_further and spare_share and left_rows < max(_RARE, spare_share * are_ids) * rows:
        guess.reasons.append(f'{listed(left)} will count as "other".')
    elif left and len(own) == len(categories) and all(is_numeral(value_key(code)) for code in own):
        found = {code: name for code, name in zip(own, categories, strict=True) if code != name}
        guess.doubts.append(
            f"Its numbers are taken for {listed(categories)} in that order, which is a guess."
        )
    elif len(left) == 1 == len(free) and len(own) == 2 == len(categories) and not (doubted or is_further):
        found[left[0]] = free[0]
        guess.doubts.append(f"{listed(left)} is taken to mean {listed(free)}, as the other of two values.")
    elif not is_further and len(categories) > 1 and len(left) == len(free) in (1, len(categories)):
        found |= zip(left, free, strict=True)
        guess.doubts.append(f"Nothing but their order says that {listed(left)} means {listed(free)}.")
    elif left and not spare_share and all(counts[code] < FEWEST_ROWS for code in left):
        missing += left
        guess.doubts.append(
            f'No match for {listed(left)}, which is taken as missing. Else move it to "values".'
        )
    elif left and not is_opposite and (free or left_rows > spare_share * rows):
        guess.doubts.append(
            f"No match for {listed(left)} among {listed(free or categories)}. "
            'If it is one of them, add it to "values".'
        )
    elif left:
        guess.reasons.append(f'{listed(left)} will count as "other".')
    codes = [code for code in missing if is_numeral(value_key(code)) and code not in left]
    if missing and (unknown := [name for name in free if is_unknown(name, len(categories))]):
        guess.doubts.append(
            f'{listed(missing)} is taken as missing. If it is {listed(unknown)}, move it to "values".'
        )
    elif codes:
        guess.doubts.append(f'{listed(codes)} is taken as a code for "not recorded".')
    elif missing and not left:
        guess.reasons.append(f'{listed(missing)} usually means "not recorded".')
    guess.keys = {"values": found, "missing": missing}
    sure = [code for code in own if code not in left and code not in doubted]
    guess.fit = max(sum(counts[code] for code in sure) / rows, 0.5 * (len(own) <= len(categories) + 1))
    matched = ((code, (meant | found).get(code, code)) for code in sure)
    telling = [
        code for code, name in matched if _is_word(code) and _is_word(name) and _similarity(code, name)
    ]
    guess.is_telling = not guess.doubts and len(telling) > 1
    return guess


def is_unknown(code: str, codes: int) -> bool:
    key = value_key(code)
    is_code = bool(_UNKNOWN_CODE.fullmatch(key)) and codes > 2 and not 0 < int(key) <= codes
    return is_code or bool(NOT_MEASURED.fullmatch(key)) or key in BLANK_NUMBERS - {"none", "nil", "-"}


def _is_word(code: str) -> bool:
    if meant := meanings(code):
        return not meant <= {"yes", "no", *"12345"}
    return len(code) > 2 and not is_numeral(value_key(code))
