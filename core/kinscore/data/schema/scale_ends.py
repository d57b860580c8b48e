"""The words at the ends of a scale, such as 1 for "excellent" and 5 for "very poor"."""

from difflib import SequenceMatcher

from kinscore.data.schema.spelling import quoted, value_key

Ends = dict[float, str]
"""The lowest and the highest number that has a word."""
_ALIKE = 0.5


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, value_key(one), value_key(other)).ratio()


def matched(own: Ends, agreed: Ends) -> list[float] | None:
    """The agreed numbers that the own ends stand for, by their words. None if the words do not tell."""
    words, (low, high) = list(own.values()), agreed
    straight, crossed = (
        [_likeness(word, agreed[number]) for word, number in zip(words, numbers, strict=True)]
        for numbers in ((low, high), (high, low))
    )
    if max(straight + crossed) < _ALIKE or sum(straight) == sum(crossed):
        return None
    return [low, high] if sum(straight) > sum(crossed) else [high, low]


def in_words(ends: Ends) -> str:
    return " and ".join(f"{number:g} {quoted(word)}" for number, word in ends.items())
