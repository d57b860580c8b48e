"""How alike two names are, word by word: in any order, abbreviated, run together, or in synonyms."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from rapidfuzz.distance import DamerauLevenshtein

from kinscore.data.match import vocabulary
from kinscore.data.schema.spelling import words_of

SURE = 0.8
"""From here on, two names differ only in spelling, order, synonyms and filler."""
POSSIBLE = 0.4

Words = tuple[str, ...]
_MOST_WORDS = 8
_ENDING = re.compile("e|es|ed|er|or|ing|ion|y|ies|ied|al")


def words(name: str) -> Words:
    plain = "".join(
        letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter)
    )
    parted = re.sub(r"(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=(?<![A-Z])[A-Z]{2})(?=[a-z]{2})", " ", plain)
    return tuple(re.findall(r"\d+|[^\W\d]+", words_of(parted)))


_MEANINGS = {
    "".join(words(phrase)): words(group[0])
    for group in vocabulary.groups(vocabulary.NAMES)
    for phrase in group
}


@lru_cache(maxsize=65_536)
def in_common_words(name: Words) -> Words:
    """With each synonym as the word that stands for its group. The longest phrase counts."""
    for length in range(min(len(name), 4), 0, -1):
        if meaning := _MEANINGS.get("".join(name[:length])):
            return tuple(dict.fromkeys(meaning + in_common_words(name[length:])))
    return name and name[:1] + in_common_words(name[1:])


def similarity(first: Words, second: Words) -> float:
    """From 0 to 1."""
    if "".join(first) == "".join(second):
        return 1.0
    first, second = first[:_MOST_WORDS], second[:_MOST_WORDS]
    forms = product({first, in_common_words(first)}, {second, in_common_words(second)})
    return max(0.98 ** ((a != first) + (b != second)) * _best_reading(a, b) for a, b in forms) * 0.99


def _best_reading(first: Words, second: Words) -> float:
    return max(
        _aligned(first, second),
        *(_aligned(parted, second) for parted in _parted(first, second)),
        *(_aligned(first, parted) for parted in _parted(second, first)),
        _as_acronym(first, second),
        _as_acronym(second, first),
    )


def _as_acronym(short: Words, long: Words) -> float:
    return 0.85 * (len(long) > 1 and short == ("".join(word[0] for word in long),))


def _parted(name: Words, other: Words) -> Iterator[Words]:
    """The name with one word cut in two or three, or initials spelt out, to suit the words of the other."""

    def pieces(word: str, most: int) -> Iterator[Words]:
        if any(word_similarity(word, each) for each in other) or word in vocabulary.FILLER:
            yield (word,)
        for cut in range(1, len(word)) if most > 1 else ():
            if any(word_similarity(word[:cut], each) for each in other) or word[:cut] in vocabulary.FILLER:
                yield from ((word[:cut], *rest) for rest in pieces(word[cut:], most - 1))

    for at, word in enumerate(name):
        for start in range(len(other) - len(word) + 1) if len(word) > 1 and len(name) > 1 else ():
            if word == "".join(each[0] for each in other[start : start + len(word)]):
                yield (*name[:at], *other[start : start + len(word)], *name[at + 1 :])
        if 2 < len(word) < 30 and word not in other:
            yield from ((*name[:at], *cut, *name[at + 1 :]) for cut in pieces(word, 3) if _is_cut_well(cut))


def _is_cut_well(pieces: Words) -> bool:
    """At most one piece is a single letter."""
    return len(pieces) > 1 and sum(len(piece) == 1 for piece in pieces) < 2


def _aligned(first: Words, second: Words) -> float:
    pairs = sorted(
        ((word_similarity(a, b), i, j) for (i, a), (j, b) in product(enumerate(first), enumerate(second))),
        reverse=True,
    )
    left, right, scores = dict(enumerate(first)), dict(enumerate(second)), []
    has_substance = False
    for score, i, j in pairs:
        if score and i in left and j in right:
            has_substance |= not {left.pop(i), right.pop(j)} <= vocabulary.FILLER
            scores.append(score)
    if not has_substance:
        return 0.0
    spare = [[word for word in side.values() if word not in vocabulary.FILLER] for side in (left, right)]
    filler = len(left) + len(right) - sum(map(len, spare))
    score = sum(scores) / (len(scores) + sum(map(len, spare)) / 2) * 0.97**filler
    # A word on one side only may narrow the meaning. A different word on each side sets them apart.
    return min(score, SURE - 0.02) * (0.7 if all(spare) else 1) if any(spare) else score


@lru_cache(maxsize=65_536)
def word_similarity(first: str, second: str) -> float:
    short, long = sorted((first, second), key=len)
    if short == long:
        return 1.0
    if _MEANINGS.get(short, short) == _MEANINGS.get(long):
        return 0.95
    if short[0] != long[0] or short.isdigit():
        return 0.55 * (len(short) > 2 and long[1:] == short and short.isalpha())
    if long.startswith(short):
        return (0.6, 0.75, 0.9)[min(len(short), 3) - 1]
    if _drops_vowels(short, long):
        return 0.88 if len(short) > 2 else 0.75
    if len(short) > 4 and DamerauLevenshtein.distance(short, long) == 1:
        return 0.85
    stem = _shared_start(short, long)
    are_endings = _ENDING.fullmatch(short[stem:]) and _ENDING.fullmatch(long[stem:])
    return 0.85 if (stem >= 5 and len(short) - stem <= 3) or (stem >= 3 and are_endings) else 0.0


def _shared_start(short: str, long: str) -> int:
    return next(at for at, (a, b) in enumerate(zip(short, long, strict=False)) if a != b)


def _drops_vowels(short: str, long: str) -> bool:
    """As `wgt` does for `weight`, and `admsn` for `admission`."""
    stem = _shared_start(short, long)
    letters = iter(long[stem:])
    return all(letter not in "aeiou" and letter in letters for letter in short[stem:])


def only_says_more(wanted: Words, own: Words, is_measurement: bool) -> bool:
    """Whether `own` lacks a word of `wanted`, or ends in one more, that does not change the meaning.

    A word in front often does, as in `spouse age`, and so does one after a measurement: `age started`.
    """
    shorter = [] if is_measurement else [(own[:-1], wanted, own[-1:])]
    shorter += [(own, wanted[:at] + wanted[at + 1 :], wanted[at : at + 1]) for at in range(len(wanted))]
    return any(
        extra[0].isalpha()
        and len(extra[0]) > 1
        and vocabulary.QUALIFIERS.isdisjoint((*extra, extra[0].removesuffix("s"), *in_common_words(extra)))
        and similarity(first, second) >= SURE
        for first, second, extra in shorter
        if first and second
    )


def best_pairs(scores: Sequence[tuple[float, str, str]]) -> dict[str, tuple[str, float, str | None]]:
    """Pair off left and right names, best first: for each left one, its partner, score and closest rival.

    A rival is a name, not yet paired, that would have done about as well.
    """
    ranked = sorted(scores, key=lambda entry: -entry[0])
    paired: dict[str, tuple[str, float, str | None]] = {}
    taken: set[str] = set()
    for at, (score, left, right) in enumerate(ranked):
        if left in paired or right in taken:
            continue
        rival = None
        for other, other_left, other_right in ranked[at + 1 :] if score < 1 else ():
            if other < 0.93 * score:
                break
            if (other_left == left) != (other_right == right) and not (
                other_left in paired or other_right in taken
            ):
                rival = other_right if other_left == left else other_left
                break
        paired[left] = (right, score, rival)
        taken.add(right)
    return paired
