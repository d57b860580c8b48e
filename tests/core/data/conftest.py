from dataclasses import dataclass

import numpy as np
import pytest

from kinscore.api.reading import taken_form
from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.rows import Dataset


@dataclass
class Read:
    dataset: Dataset
    x: np.ndarray
    y: list[int]
    position: list[int]
    warnings: str


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def read():
    """All rows of a source. The schema and the mapping may be TOML text.

    Its form is guessed as `compare` does it, unless it is read `strictly`, as an agent does.
    """

    def read(source, schema, mapping="", *, strictly=False):
        schema = Schema.from_toml(schema, "schema.toml") if isinstance(schema, str) else schema
        mapping, guesses = SiteMapping.from_toml(mapping, "mapping.toml"), []
        if not strictly:
            mapping, guesses = taken_form("site", source, schema, mapping)
        dataset = open_dataset("site", source, schema, mapping)
        warnings = [*(guess.text for guess in guesses), *dataset.warnings]
        parts = [(rows.x, rows.y, rows.position) for rows in dataset.batches()]
        x, y, position = map(np.concatenate, zip(*parts, strict=True))
        assert len(x) == dataset.rows
        return Read(dataset, x, y.tolist(), position.tolist(), "\n".join(warnings))

    return read


@pytest.fixture
def drafted():
    """The schema drafted from some sources, and its warnings as one text."""

    def drafted(*sources, label=None, as_given=False, shared=False, **choices):
        profiles = [
            profile(f"site {at}", source, label=label, **choices) for at, source in enumerate(sources)
        ]
        schema, notes = draft(profiles, as_given=as_given, shared=shared)
        of_sites = (f"{site.origin}: {each}" for site in profiles for each in notes.questions_of(site))
        return schema, "\n".join([*map(str, notes.questions), *of_sites, *notes.warnings])

    return drafted


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="site.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved
