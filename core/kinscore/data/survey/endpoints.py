"""Further times and events beside a time-to-event label, told by their rows and not by their names."""

import numpy as np

from kinscore.data.survey.head import Head
from kinscore.data.survey.repeats import MOST_COLUMNS, Roles

_FEWEST_ROWS, _LEAST_SHARE, _BY_CHANCE = 10, 0.1, 3
_FAR_MORE = 0.4


def find_endpoints(head: Head, roles: Roles) -> dict[int, int | None]:
    """The places of further times, each with that of its event.

    Follow-up for all outcomes ends with the last contact. So another outcome's time equals the label's in
    many rows, and where that is because both were censored, its event has not happened.
    """
    if roles.label is None or roles.time is None:
        return {}
    time, labels, found = head.numbers(roles.time), head.codes(roles.label), dict[int, int | None]()
    features = roles.features[:MOST_COLUMNS]
    for at in features:
        other = head.numbers(at)
        same, by_chance = other == time, (other == np.roll(time, head.rows // 2)).mean()
        if same.mean() < max(_LEAST_SHARE, _BY_CHANCE * by_chance) or len(set(time[same])) < _FEWEST_ROWS:
            continue
        together = same & (labels == np.bincount(labels[same] + 1).argmax() - 1)
        found[at] = None
        for flag in (flag for flag in features if head.distinct(flag) == 2):
            codes = head.codes(flag)
            rare = np.bincount(codes[together & (codes >= 0)], minlength=2).argmin()
            expected = (codes == rare).mean() * together.sum()
            if expected >= _FEWEST_ROWS and (codes[together] == rare).sum() <= expected / 20:
                found[at] = flag
    return found


def code_at_the_end(head: Head, roles: Roles) -> str | None:
    """The label's code in the many rows that share the longest time, if they all have one.

    Follow-up was stopped there, so it is the code of a censored row.
    """
    if roles.label is None or roles.time is None:
        return None
    time, keys = head.numbers(roles.time), head.keys(roles.label)
    if np.isnan(time).all():
        return None
    codes = np.array(keys.texts, dtype=object)[keys.index]
    last = codes[time == np.nanmax(time)]
    # By chance, all of them would have one code less than once in a thousand times.
    is_telling = len(set(last)) == 1 and (codes == last[0]).mean() ** len(last) < 1e-3
    return str(last[0]) if is_telling and len(last) >= _FEWEST_ROWS else None


def lasting_code(head: Head, roles: Roles) -> str | None:
    """The label's code that is far more usual in the longest tenth of the times than in the shortest.

    That is censoring, wherever a study's end stops most follow-up.
    """
    if roles.label is None or roles.time is None:
        return None
    time, keys = head.numbers(roles.time), head.keys(roles.label)
    order = np.argsort(time)[: np.count_nonzero(~np.isnan(time))]
    codes, tenth = (
        np.array(keys.texts, dtype=object)[keys.index][order],
        max(len(order) // 10, 2 * _FEWEST_ROWS),
    )
    for code in sorted(set(codes[-tenth:])):
        if (codes[-tenth:] == code).mean() - (codes[:tenth] == code).mean() > _FAR_MORE:
            return str(code)
    return None
