"""The real sites as data sets held in memory, read by the product's own readers."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from kinscore.api.reading import taken_form
from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.schema import Schema
from kinscore.data.source import site_name
from kinscore.rows import Layout, Rows

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("KINSCORE_DATA", ROOT.parent / "shared" / "data"))
FEDERATIONS = tuple(
    f"federations/{name}"
    for name in ("benefits", "covid", "crashes", "flights", "houses", "meps", "salaries", "smoking", "votes")
)
INSTITUTIONS = tuple(
    f"institutions/{name}"
    for name in (
        "icu",
        "malaria_children",
        "sba_banks",
        "stroke",
        "stroke_hospitals",
        "stroke_survival",
        "warfarin",
    )
)
DRAFTED = {"gusto": "day30", "lending": "Class", **dict.fromkeys(FEDERATIONS + INSTITUTIONS, "y")}
"""These take a drafted schema, as `simulate` does. The others have one in examples/."""


@dataclass(frozen=True)
class Held:
    """A data set in one batch."""

    name: str
    layout: Layout
    x: np.ndarray
    y: np.ndarray
    value: np.ndarray | None = None
    time: np.ndarray | None = None
    absent = ()

    @property
    def rows(self):
        return len(self.y)

    def batches(self):
        yield Rows(self.x, self.y, np.arange(self.rows), self.value, self.time)

    def part(self, rows, name=None):
        """These rows alone, by index or by mask."""
        return replace(self, name=name or self.name, **{key: a[rows] for key, a in self._arrays().items()})

    def joined(self, other):
        return replace(
            self, **{key: np.concatenate([a, vars(other)[key]]) for key, a in self._arrays().items()}
        )

    def _arrays(self):
        return {key: a for key, a in vars(self).items() if isinstance(a, np.ndarray)}

    def split(self, share, rng):
        order = rng.permutation(self.rows)
        parts = np.split(order, [round(share * self.rows)])
        return [self.part(rows, name) for name, rows in zip("ab", parts, strict=True)]


@cache
def sites(folder, names=None):
    """With `names`, only those sites, and a drafted schema is drafted from them alone."""
    paths = sorted((DATA / folder).iterdir())
    paths = {site_name(path).removeprefix("processed."): path for path in paths if path.suffix != ".md"}
    paths = {name: paths[name] for name in names or paths}
    if folder in DRAFTED:
        timed = {"time": "time", "horizon": 150} if folder.endswith("survival") else {}
        schema, _ = draft(
            [profile(name, path, label=DRAFTED[folder], **timed) for name, path in paths.items()]
        )
    else:
        schema = Schema.load(ROOT / "examples" / f"{folder}.toml")
    forms = {name: taken_form(name, path, schema, None)[0] for name, path in paths.items()}
    return {name: held(open_dataset(name, path, schema, forms[name])) for name, path in paths.items()}


def held(dataset):
    batches = list(dataset.batches())
    x, y = np.concatenate([batch.x for batch in batches]), np.concatenate([batch.y for batch in batches])
    value = np.concatenate([batch.value for batch in batches]) if dataset.layout.label_bounds else None
    time = np.concatenate([batch.time for batch in batches]) if dataset.layout.horizon else None
    return Held(dataset.name, dataset.layout, x, y, value, time)


def table(header, lines):
    """Print a Markdown table, a line at a time, as each takes a while."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for line in lines:
        print("| " + " | ".join(line) + " |", flush=True)
