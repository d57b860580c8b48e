"""The threat model says what the code does. `python -m tests.docs.test_threat_model` rewrites its table."""

import re
from pathlib import Path

import pytest
from scipy import stats

from kinscore.errors import ProtocolError
from kinscore.report.disclosure import best_guess, readers
from kinscore.study.disclosures import TABLE, carried_by

PAGE = Path(__file__).parents[2] / "docs" / "threat-model.md"
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


def table():
    lines = [
        "| what | only with | who can read it | sealed | protection | what limits it |",
        "|---" * 6 + "|",
    ]
    for entry in TABLE:
        when = ", ".join(
            filter(None, [entry.sample and f"{entry.sample} rows", entry.mode and f"`{entry.mode}`"])
        )
        sealed = ("yes" if entry.sealed else "no") if entry.messages else ""
        protection = entry.protection
        if entry.queries:
            protection += f" ([queries](privacy.md#the-queries): {', '.join(entry.queries)})"
        cells = [entry.what, when, readers(entry.readers), sealed, protection, entry.limit]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, ""])


def test_the_page_lists_all_that_leaves_a_site():
    assert _TABLE.search(PAGE.read_text(encoding="utf-8"))[0] == table()


@pytest.mark.parametrize("rho", [0.1, 0.5, 2])
def test_the_odds_on_the_page_are_those_of_two_gaussians(rho):
    # The Gaussian mechanism with sensitivity 1 and this deviation costs rho. The best guess splits at 1/2.
    right = 100 * stats.norm.cdf(0.5, scale=(2 * rho) ** -0.5)
    assert right <= best_guess(rho) < right + 1
    assert re.search(
        rf"^\| {rho:g}\b.*\| {best_guess(rho)} times in 100", PAGE.read_text(encoding="utf-8"), re.M
    )


@pytest.mark.parametrize(
    ("message", "sealed"), [("rows", True), ("masked rows", False), ("result share", False)]
)
def test_a_message_that_the_table_lacks_for_that_reader_and_mode_cannot_be_sent(message, sealed):
    with pytest.raises(ProtocolError, match="not among what may leave"):
        carried_by(message, "masked", "stand-in", sealed=sealed)


if __name__ == "__main__":
    PAGE.write_text(_TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
