"""The page's table is the code's. `python -m tests.docs.test_privacy` rewrites it."""

import re
from pathlib import Path

from kinscore.privacy.queries import QUERIES, shares
from kinscore.settings import Settings
from studies.noise_audit import LAYOUTS

PAGE = Path(__file__).parents[2] / "docs" / "privacy.md"
_TABLE = re.compile(r"(?<=<!-- queries -->\n).*(?=<!-- end of queries -->)", re.DOTALL)
_STEPS = {-1: "before", 3: "finish"}


def table():
    header = ["step", "query", "made", "sums of", "clipped to", "sensitivity", "for", *LAYOUTS]
    lines = [header, ["---"] * len(header)]
    for query in QUERIES:
        parts = (shares(layout, Settings()).get(query) for layout in LAYOUTS.values())
        cells = [query.name, query.made.text, query.what, query.clipping, query.sensitivity]
        lines.append(
            [
                _STEPS.get(query.round, f"round {query.round}"),
                *cells,
                ", ".join(query.readers),
                *(f"{100 * part:.1f}" if part else "" for part in parts),
            ]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def test_the_page_lists_every_query_with_its_share():
    assert _TABLE.search(PAGE.read_text(encoding="utf-8"))[0] == table()


if __name__ == "__main__":
    PAGE.write_text(_TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
