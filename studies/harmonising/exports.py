"""A site's rows as its own export: other names, codes, units and format, all drawn from a seed."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

FORMATS = ("csv", "semicolons", "xlsx", "parquet", "tsv")
STYLES = (
    "_".join,
    lambda words: "_".join(words).upper(),
    lambda words: "".join(word.capitalize() for word in words),
    lambda words: " ".join(words).capitalize(),
    ".".join,
)
ANSWERS = (("0", "1"), ("no", "yes"), ("N", "Y"), ("false", "true"), ("No", "Yes"), ("nein", "ja"))
NUMBERED = 0.1
"""The share of coded columns that get bare numbers in a random order, which no one can match unaided."""


@dataclass(frozen=True)
class Export:
    path: Path
    cells: dict[str, pl.Series]
    """By the site's own names."""
    truth: dict[str, pl.Series]
    """By the schema's names: the same cells as the schema would have them."""


def _name(random, column, wording, style):
    """A quarter keep the schema's words, half take others, and a quarter are cut short or reordered."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    draw = random.random()
    if draw < 0.5:
        words = str(random.choice(wording["names"])).split()
    elif draw < 0.65:
        words = [word[0] + re.sub("[aeiou]", "", word[1:]) if len(word) > 4 else word for word in words]
    elif draw < 0.75:
        words = [word[:4] for word in reversed(words)]
    return style(words)


def _recoded(random, cells: pl.Series, wording) -> pl.Series:
    values = sorted(cells.drop_nulls().unique())
    if random.random() < NUMBERED:
        codes = dict(zip(values, map(str, 1 + random.permutation(len(values))), strict=True))
    elif set(values) <= {"0", "1"} or set(values) <= {"no", "yes"}:
        answers = ANSWERS[random.integers(len(ANSWERS))]
        codes = {value: answers[value in ("1", "yes")] for value in values}
    elif "codes" in wording and random.random() < 0.7:
        codes = wording["codes"][random.integers(len(wording["codes"]))]
    else:
        codes = {value: value.upper() for value in values}
    return cells.replace(codes)


def export(rows: pl.DataFrame, wordings: dict, site: int, seed: int, folder: Path) -> Export:
    """One feature is absent. An identifier, a date and one of the `unrelated` columns are added."""
    random = np.random.default_rng([seed, site])
    style, form = STYLES[random.integers(len(STYLES))], FORMATS[(seed + site) % len(FORMATS)]
    absent = random.choice([column for column in rows.columns if column != wordings.get("label", "y")])
    cells, truth = {}, {}
    for column in rows.columns:
        wording, own = wordings["columns"][column], rows[column]
        name, truth[column] = _name(random, column, wording, style), own
        numbers = own.cast(pl.Float64, strict=False)
        if column == absent:
            truth[column] = own.clear(len(own))
            continue
        if 2 * numbers.null_count() > len(own) or set(own) <= {"0", "1"}:
            own = _recoded(random, own, wording)
        else:
            if "units" in wording and random.random() < 0.6:
                unit, scale, offset = wording["units"][random.integers(len(wording["units"]))]
                own = (numbers * scale + offset).round_sig_figs(7).cast(pl.String)
                name = style([name, unit]) if random.random() < 0.5 and style is not STYLES[2] else name
            if random.random() < 0.25:
                code = random.choice(
                    ["-99", "-999", "9" * (len(f"{own.cast(float, strict=False).max():.0f}") + 1), "n.d."]
                )
                holes = pl.Series(random.random(len(own)) < random.choice([0.01, 0.05, 0.15]))
                own, truth[column] = own.set(holes, str(code)), truth[column].set(holes, None)
        cells[name if name not in cells else style([name, "2"])] = own
    count = len(rows)
    cells[style(["record", "id"])] = pl.Series(random.permutation(count) + 10_000).cast(pl.String)
    cells[style(["export", "date"])] = pl.Series(["2024-03-31"] * count)
    name, like = wordings["unrelated"][random.integers(len(wordings["unrelated"]))]
    cells[style(name.split())] = rows[like].shuffle(seed)
    frame = pl.DataFrame({name: cells[name] for name in random.permutation(list(cells)).tolist()})
    return Export(_saved(frame, folder / f"site-{site}", form), cells, truth)


def _saved(frame: pl.DataFrame, stem: Path, form: str) -> Path:
    path = stem.with_suffix(".csv" if form == "semicolons" else f".{form}")
    numeric = [
        each.name for each in frame if each.cast(float, strict=False).null_count() == each.null_count()
    ]
    if form == "semicolons":
        commas = pl.all().str.replace(r"^(-?\d+)\.(\d+)$", "${1},${2}")
        frame.select(commas).write_csv(path, separator=";")
    elif form in ("csv", "tsv"):
        frame.write_csv(path, separator="," if form == "csv" else "\t")
    else:
        typed = frame.with_columns(pl.col(numeric).cast(float))
        typed.write_excel(path) if form == "xlsx" else typed.write_parquet(path)
    return path
