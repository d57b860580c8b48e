"""A few repeated values far from all the rest, as codes for "not measured" are.

This looks at a whole column, so it serves drafts and checks. It never decides how a cell is read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.data.mapping import ColumnMapping

_MOST_AT_AN_END = 6
_DENSE = 10
"""With this many distinct values, a gap beside them says something."""
_FAR, _VERY_FAR, _ABSURD = 2, 10, 100
"""Distances from the rest, in its ranges."""
_APART, _IMPOSSIBLE = 1.5, 5
"""Distances from the rest, in its standard deviations."""
_NINES = re.compile(r"-?9+(\.9+)?")
_ONE_DIGIT = re.compile(r"-?(([1-9])\2\2+(\.\2+)?|99(\.9+)?|9+9[78]|77|88)")
_NEIGHBOURS, _SPIKE = 4, 4
"""A spike has this many times the rows of those values on either side."""
_BESIDE_NINES = re.compile(r"-?(9+(\.9*)?\d|9+0\d|([5-8])\3+(\.\3+)?|[78]|3276[78]|65535|214748364[78])|-\d")
"""Codes such as 98, 997, 888 and -7, as for "refused" or "does not apply", and the ends of integer types."""


@dataclass(frozen=True)
class FarValue:
    value: float
    text: str
    """As the site writes it, before any scaling."""
    count: int
    is_code: bool
    """Whether it is safe to take as "not measured". If not, a person must decide."""


@dataclass(frozen=True)
class _Rest:
    least: float
    most: float
    deviation: float
    distinct: int
    is_scale: bool
    """Whole numbers with hardly a hole."""


def far_values(distinct: Floats, counts: Ints, site: ColumnMapping) -> list[FarValue]:
    """From a column's sorted distinct numbers, in the schema's units, and how often each occurs."""
    found = _at_the_ends(distinct, counts, site)
    rest = ~np.isin(distinct, [each.value for each in found if each.is_code]) if found else slice(None)
    spikes = _spikes(distinct[rest], counts[rest], site)
    found = [each for each in found if each.value not in [spike.value for spike in spikes]]
    return sorted(found + spikes, key=lambda each: each.value)


def _spikes(distinct: Floats, counts: Ints, site: ColumnMapping) -> list[FarValue]:
    """Values such as 99 and 1111 that are far more frequent than their neighbours, wherever they lie."""
    if len(distinct) < 2 * _DENSE:
        return []
    spikes = []
    for at in np.flatnonzero(counts >= max(5, 0.01 * counts.sum())).tolist():
        is_at_an_end = min(at, len(distinct) - 1 - at) < _MOST_AT_AN_END
        looks_like_code = _ONE_DIGIT.fullmatch(text := _written(distinct[at], site))
        if not looks_like_code and not (is_at_an_end and text not in ("0", "1")):
            continue
        # The largest of the neighbours may be another code.
        usual = np.sort(np.delete(counts, at)[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS])[-2]
        is_spike = counts[at] >= max(_SPIKE * usual, _DENSE, 0.02 * counts.sum())
        is_outside = is_at_an_end and _lies_apart(distinct, at)
        # Among real values, a short run of a digit may be a usual one, as an imputed weight of 77 is.
        is_plain = text.lstrip("-").startswith("99") or len(text) > 3
        if (is_outside or (is_plain and is_spike)) if looks_like_code else (is_outside and is_spike):
            spikes.append(FarValue(float(distinct[at]), text, int(counts[at]), is_code=bool(looks_like_code)))
    return spikes


def _lies_apart(distinct: Floats, at: int) -> bool:
    """Whether a gap that so frequent a value would not leave by chance parts it from the bulk."""
    is_high = 2 * at > len(distinct)
    inner = slice(0, at) if is_high else slice(at + 1, None)
    nearest = distinct[inner][::-1][: _NEIGHBOURS + 1] if is_high else distinct[inner][: _NEIGHBOURS + 1]
    return bool(abs(distinct[at] - nearest[0]) > 1.5 * abs(nearest[0] - nearest[-1]))


def _at_the_ends(distinct: Floats, counts: Ints, site: ColumnMapping) -> list[FarValue]:
    size, rows = len(distinct), int(counts.sum())

    def far(at: int, is_code: bool) -> FarValue:
        return FarValue(float(distinct[at]), _written(distinct[at], site), int(counts[at]), is_code)

    if size == 1:
        only = far(0, True)
        return [only] if _NINES.fullmatch(only.text) and not 0 < float(only.text) < 999 else []
    lower, upper = _cuts(distinct), _cuts(-distinct[::-1], below_zero=False)
    for below, above in sorted(product(lower, upper), key=sum, reverse=True):
        inner = slice(below, size - above)
        if not 0 < below + above < size or counts[inner].sum() < _DENSE:
            continue
        outer = [far(at, False) for at in (*range(below), *range(size - above, size))]
        if not any(each.count > 2 or _NINES.fullmatch(each.text) for each in outer):
            continue
        rest = _rest(distinct[inner], counts[inner])
        ends = [_judged(end, rest, rows) for end in (outer[:below], outer[below:]) if end]
        if all(ends):
            return [value for end in ends for value in end]
    return []


def stand_apart(values: Sequence[FarValue]) -> str:
    return f"{', '.join(value.text for value in values)} {'stands' if len(values) == 1 else 'stand'} apart"


def _written(value: float, site: ColumnMapping) -> str:
    if site.scale not in (0, 1) or site.offset:
        value = float(f"{round((value - site.offset) / (site.scale or 1), 9):.12g}")
    return repr(float(value) + 0.0).removesuffix(".0")


def _cuts(ascending: Floats, below_zero: bool = True) -> list[int]:
    """How many of the lowest values could be set apart: up to a wide gap, or all that are negative."""
    ends = ascending[: _MOST_AT_AN_END + 1].tolist()
    core = ascending[-1 - _MOST_AT_AN_END] - ends[-1] if len(ascending) > 3 * _MOST_AT_AN_END else 0
    steps = [later - earlier for earlier, later in pairwise(ends)]
    # The steps of a scale are no gaps.
    least = max(core / 10, 1.5 * min(steps) * (len(steps) > 1))
    return [0] + [
        at
        for at in range(1, len(ends))
        if steps[at - 1] > least or (below_zero and ends[at - 1] < 0 <= ends[at])
    ]


def _rest(distinct: Floats, counts: Ints) -> _Rest:
    least, most = float(distinct[0]), float(distinct[-1])
    shares = counts / counts.sum()
    variance = shares @ (distinct - shares @ distinct) ** 2
    is_scale = most - least + 1 <= 1.25 * len(distinct) and bool((distinct == np.round(distinct)).all())
    return _Rest(least, most, float(np.sqrt(variance)), len(distinct), is_scale)


def _judged(end: Sequence[FarValue], rest: _Rest, rows: int) -> list[FarValue]:
    """The values at one end that are worth a word. None are, if one of them belongs with the rest."""
    span = max(rest.most - rest.least, rest.is_scale)
    regular = rest.distinct >= _DENSE or (rest.is_scale and rest.distinct > 1)
    sole_negatives = rest.least >= 0 and all(each.value < 0 for each in end)

    is_few = sum(each.count > 2 for each in end) <= 3 and 2 * sum(each.count for each in end) < rows

    def gap(each: FarValue) -> float:
        return max(rest.least - each.value, each.value - rest.most)

    def is_beyond_a_gap(each: FarValue) -> bool:
        return regular and gap(each) > _APART * rest.deviation and (gap(each) > 2 or not rest.is_scale)

    def is_apart(each: FarValue) -> bool:
        return is_beyond_a_gap(each) and each.count >= max(5, 0.01 * rows)

    def is_far(each: FarValue) -> bool:
        return gap(each) > (_FAR if regular else _VERY_FAR) * span

    def is_sure(each: FarValue) -> bool:
        if _NINES.fullmatch(each.text):
            repeated = each.count > 2 or len(each.text) > 2 or gap(each) > _VERY_FAR * span
            return is_apart(each) or (repeated and (is_far(each) or (sole_negatives and rest.distinct > 1)))
        if _BESIDE_NINES.fullmatch(each.text) and each.count > 2 and len(each.text) > 1:
            return is_far(each) or (sole_negatives and is_apart(each))
        return regular and each.count > 2 and gap(each) > _ABSURD * span

    def is_doubtful(each: FarValue) -> bool:
        is_impossible = each.value <= 0 < rest.least and gap(each) > _IMPOSSIBLE * rest.deviation
        if is_impossible and each.count > 2 and rest.distinct >= 2 * _DENSE:
            return True
        if each.text == "0":
            # A few zeros close by are often real, as the area of no garage is.
            is_odd = each.count >= 0.04 * rows or gap(each) > 2 * _APART * rest.deviation
            return rest.distinct >= 2 * _DENSE and is_odd and is_apart(each)
        if _NINES.fullmatch(each.text) and len(each.text) > 2 and each.count > 1 and is_beyond_a_gap(each):
            return True
        if _BESIDE_NINES.fullmatch(each.text) and sole_negatives:
            return rest.distinct >= 5 and each.count >= max(5, 0.01 * rows)
        return each.count > 2 and is_few and regular and rest.distinct > 3 and is_far(each)

    def goes_with(each: FarValue, code: FarValue) -> bool:
        is_close = abs(each.value - code.value) < abs(code.value) / 3
        is_odd = gap(each) > max(1, rest.deviation)
        looks_alike = _NINES.fullmatch(each.text) or _BESIDE_NINES.fullmatch(each.text)
        return bool(looks_alike) and (
            is_far(each) or (is_close and is_odd) or (sole_negatives and (is_close or each.count >= 5))
        )

    sure, found = [each for each in end if is_sure(each)], []
    for each in end:
        is_code = each in sure or any(goes_with(each, code) for code in sure)
        if is_code or is_doubtful(each):
            found.append(FarValue(each.value, each.text, each.count, is_code))
        elif each.count > 2 or not is_far(each):
            return []
    return found
