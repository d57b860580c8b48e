"""How alike two names are, word by word: in any order, abbreviated, run together, or in synonyms."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import permutations, product
from typing import NamedTuple

from rapidfuzz.distance import DamerauLevenshtein

from kinscore.data.match import vocabulary
from kinscore.data.schema.spelling import words_of

SURE = 0.8
"""From here on, two names differ only in spelling, order, synonyms and filler."""
POSSIBLE = 0.4

Words = tuple[str, ...]
_MOST_WORDS, _MOST_LETTERS = 8, 30
_INITIAL, _TWO_LETTERS = 0.6, 0.75
_STEM = 0.85
_CLOSE = 0.93
_ENDING = re.compile("e|es|ed|er|or|ing|ion|y|ies|ied|al|ism|ive|ment|ance|ence|ant|ent|ity|ful")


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


class Likeness(NamedTuple):
    score: float
    """From 0 to 1."""
    lacks: Words = ()
    """The words of the first name that the second has not, less filler."""
    adds: Words = ()
    shared: Words = ()
    """The words of the second name that the first has too. Empty if some match is a stretch."""
    adds_in_front: bool = False


def similarity(first: Words, second: Words) -> float:
    return likeness(first, second).score


@lru_cache(maxsize=65_536)
def likeness(first: Words, second: Words) -> Likeness:
    """By the reading that makes the two most alike."""
    if "".join(first) == "".join(second):
        return Likeness(1.0)
    first, second = first[:_MOST_WORDS], second[:_MOST_WORDS]
    return max(
        reading._replace(score=reading.score * 0.99 * 0.98 ** ((a != first) + (b != second)))
        for a, b in product({first, in_common_words(first)}, {second, in_common_words(second)})
        for reading in _readings(a, b)
    )


def _readings(first: Words, second: Words) -> Iterator[Likeness]:
    yield _aligned(first, second)
    cut = [_aligned(parted, second) for parted in _parted(first, second)]
    cut += [_aligned(first, parted) for parted in _parted(second, first)]
    # A cut that leaves two letters over is an accident.
    whole = {*first, *second}
    yield from (each for each in cut if all(len(word) != 2 for word in {*each.lacks, *each.adds} - whole))
    spelt_out = [_aligned(each, second) for each in _spelt_out(first, second)]
    spelt_out += [_aligned(first, each) for each in _spelt_out(second, first)]
    # Initials fit many words, so they are no ground for letting another word go.
    yield from (each._replace(shared=()) if each.lacks or each.adds else each for each in spelt_out)
    if _is_short_for(first, second) or _is_short_for(second, first):
        yield Likeness(0.85)


def _is_short_for(short: Words, long: Words) -> bool:
    """Whether `short` runs together a piece of each word of `long`, as `dewp` and `pmi` do."""
    letters = "".join(short)
    if (
        len(short) >= len(long)
        or len(letters) > _MOST_LETTERS
        or any(word.startswith(letters) for word in long)
    ):
        return False
    if letters == "".join(word[0] for word in long):
        return True
    plain = tuple(word for word in long if word not in vocabulary.FILLER)
    if len(letters) < 3 or len(plain) < 2:
        return len(letters) > 2 and _spells(letters, long, 1)
    # In another order, single letters would spell too much.
    orders = permutations(plain) if len(plain) <= 3 else ()
    return (
        _spells(letters, long, 1)
        or _spells(letters, plain, 1)
        or any(_spells(letters, each, 3) for each in orders)
    )


def _spells(letters: str, name: Words, fewest: int) -> bool:
    if not name or not letters:
        return not name and not letters
    return any(
        (
            name[0].startswith(letters[:cut])
            or word_similarity(letters[:cut], name[0]) > (_STEM if len(letters) > 3 else _INITIAL)
        )
        and _spells(letters[cut:], name[1:], fewest)
        for cut in range(fewest, min(len(letters), len(name[0])) + 1)
    )


def _spelt_out(name: Words, other: Words) -> Iterator[Words]:
    """The name with one word as the words of the other whose initials it is."""
    for at, word in enumerate(name):
        for start in range(len(other) - len(word) + 1) if len(word) > 1 and len(name) > 1 else ():
            if word == "".join(each[0] for each in other[start : start + len(word)]):
                yield (*name[:at], *other[start : start + len(word)], *name[at + 1 :])


def _parted(name: Words, other: Words) -> Iterator[Words]:
    """The name with one word cut in two or three, to suit the words of the other."""

    def is_known(piece: str) -> bool:
        # A piece may be a word cut short or its plural, but a word is not short for a piece.
        near = (each for each in other if len(piece) <= len(each) + 1 or not piece.startswith(each))
        return any(word_similarity(piece, each) for each in near) or piece in vocabulary.FILLER

    def pieces(word: str, most: int) -> Iterator[Words]:
        if is_known(word):
            yield (word,)
        for cut in range(1, len(word)) if most > 1 else ():
            if is_known(word[:cut]):
                yield from ((word[:cut], *rest) for rest in pieces(word[cut:], most - 1))

    def is_whole(piece: str) -> bool:
        return len(piece) > 3 and any(piece == each or _are_synonyms(piece, each) for each in other)

    for at, word in enumerate(name):
        if 2 < len(word) < _MOST_LETTERS and word not in other:
            cuts = list(pieces(word, 3))
            # With a piece left over: `famincr` for `family income`, and `yearacc` beside `crash year`.
            cuts += [(*cut, word[-1]) for cut in pieces(word[:-1], 2) if min(map(len, cut)) > 2 <= len(cut)]
            halves = ((word[:cut], word[cut:]) for cut in range(1, len(word)))
            cuts += [cut for cut in halves if any(map(is_whole, cut))]
            yield from ((*name[:at], *cut, *name[at + 1 :]) for cut in cuts if _is_cut_well(cut))


def _is_cut_well(pieces: Words) -> bool:
    """At most one piece is a single letter."""
    return len(pieces) > 1 and sum(len(piece) == 1 for piece in pieces) < 2


def _aligned(first: Words, second: Words) -> Likeness:
    pairs = sorted(
        ((word_similarity(a, b), i, j) for (i, a), (j, b) in product(enumerate(first), enumerate(second))),
        reverse=True,
    )
    left, right, scores = dict(enumerate(first)), dict(enumerate(second)), []
    substance: dict[int, float] = {}
    cut_off = []
    for score, i, j in pairs:
        if score and i in left and j in right:
            if not {left.pop(i), right.pop(j)} <= vocabulary.FILLER:
                substance[j] = score
            scores.append(score)
            rest = first[i].removeprefix(second[j])
            if len(second[j]) > 3 and 2 < len(rest) < len(first[i]) and not _ENDING.fullmatch(rest):
                cut_off.append((second[j], rest))
    if not substance:
        return Likeness(0.0)
    lacks, adds = (
        tuple(word for at, word in side.items() if not _is_filler(name, at))
        for name, side in ((first, left), (second, right))
    )
    measures = tuple(word for word in right.values() if word in vocabulary.MEASURES)
    # Beside another word, the end of a name that is run together counts: `tumour size` is not `tumourloc`.
    lacks += tuple(rest for start, rest in cut_off if adds or (measures and len(start) > 4))
    # And in the place of another word, `size` is no filler.
    if not vocabulary.MEASURES.issuperset(lacks):
        adds = tuple(dict.fromkeys(adds + measures))
    spare = len(lacks) + len(adds)
    score = sum(scores) / (len(scores) + spare / 2) * 0.97 ** (len(left) + len(right) - spare)
    # A word on one side only may narrow the meaning. A different word on each side sets them apart.
    score = min(score, SURE - 0.02) * (0.82 if lacks and adds else 1) if spare else score
    # `sex of interviewer` is `interviewer sex`.
    owners = second[second.index("of") :] if "of" in second else ()
    in_front = any(word in adds for word in second[: max(substance)] + owners)
    is_sound = min(scores) >= _TWO_LETTERS
    shared = tuple(second[at] for at, each in substance.items() if each > SURE and is_sound)
    return Likeness(score, lacks, adds, shared, in_front)


def _is_filler(name: Words, at: int) -> bool:
    is_of_a_period = name[at] in ("last", "past", "history") and "".join(name[at + 1 : at + 2]).isdigit()
    # As in `day of month`.
    is_calendar = name[at - 2 : at + 1] in (
        ("hour", "of", "day"),
        ("day", "of", "month"),
        ("month", "of", "year"),
    )
    return name[at] in vocabulary.FILLER or is_of_a_period or is_calendar


def _are_synonyms(first: str, second: str) -> bool:
    return first in _MEANINGS and _MEANINGS[first] == _MEANINGS.get(second)


@lru_cache(maxsize=65_536)
def word_similarity(first: str, second: str) -> float:
    short, long = sorted((first, second), key=len)
    if short == long:
        return 1.0
    if _are_synonyms(short, long):
        return 0.95
    if short[0] != long[0] or short.isdigit():
        return 0.55 * (len(short) > 2 and long[1:] == short and short.isalpha())
    if long.startswith(short):
        return (_INITIAL, _TWO_LETTERS, 0.9)[min(len(short), 3) - 1]
    if _drops_vowels(short, long):
        return 0.88 if len(short) > 2 else _TWO_LETTERS
    if len(short) > 4 and DamerauLevenshtein.distance(short, long) == 1:
        return 0.85
    stem = _shared_start(short, long)
    are_endings = _ENDING.fullmatch(short[stem:]) and _ENDING.fullmatch(long[stem:])
    return _STEM if (stem >= 5 and len(short) - stem <= 3) or (stem >= 3 and are_endings) else 0.0


def _shared_start(short: str, long: str) -> int:
    return next(at for at, (a, b) in enumerate(zip(short, long, strict=False)) if a != b)


def _drops_vowels(short: str, long: str) -> bool:
    """As `wgt` does for `weight`, and `admsn` for `admission`."""
    stem = _shared_start(short, long)
    letters = iter(long[stem:])
    return all(letter not in "aeiou" and letter in letters for letter in short[stem:])


def is_qualifier(word: str) -> bool:
    return not vocabulary.QUALIFIERS.isdisjoint((word, word.removesuffix("s"), *in_common_words((word,))))


def best_pairs(scores: Sequence[tuple[float, str, str]]) -> dict[str, tuple[str, float, str | None]]:
    """Pair off left and right names, best first: for each left one, its partner, score and closest rival.

    A rival is a name that would have done about as well, and has no partner of its own that rules it out.
    """
    ranked = sorted(scores, key=lambda entry: -entry[0])
    of_pair = {(left, right): score for score, left, right in ranked}
    rights: dict[str, str] = {}
    lefts: dict[str, str] = {}
    for _, left, right in ranked:
        if left not in rights and right not in lefts:
            rights[left], lefts[right] = right, left
    rivals: dict[str, str] = {}
    for score, left, right in ranked:
        own, other = (left, rights.get(left, "")), (lefts.get(right, ""), right)
        kept = of_pair.get(own, 0) + of_pair.get(other, 0)
        swapped = score + of_pair.get((other[0], own[1]), 0)
        for pair, rest, rival in ((own, other, right), (other, own, left)):
            is_close = pair != (left, right) and _CLOSE * of_pair.get(pair, 1) <= score and pair in of_pair
            if (
                is_close
                and of_pair[pair] < 1
                and (of_pair.get(rest, 0) < _CLOSE * score or swapped >= 0.97 * kept)
            ):
                rivals.setdefault(pair[0], rival)
    return {left: (right, of_pair[left, right], rivals.get(left)) for left, right in rights.items()}
