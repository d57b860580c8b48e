"""A study's purpose and retention period, which the coordinator and each site check alike."""

from kinscore.errors import InputError

_LONGEST_PURPOSE, _MOST_DAYS = 1000, 36_525


def check_purpose(purpose: str, keep_days: float) -> None:
    """On the wire, a period of 0 days stands for none."""
    if len(purpose) > _LONGEST_PURPOSE or not "".join(purpose.split()).isprintable():
        raise InputError(f"A study's purpose is plain text of at most {_LONGEST_PURPOSE:,} characters.")
    if not 0 <= keep_days <= _MOST_DAYS:
        raise InputError(f"A study's results are kept for more than 0 and at most {_MOST_DAYS:,} days.")
