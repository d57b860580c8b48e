"""One site drafts the schema, and up to five others map their own exports onto it.

An entry is one column of the schema at one site. It is right if its cells then read as the original's do.
"""

import argparse
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from kinscore.data.check import check
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.encode.coding import Coder
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import SiteMapping
from kinscore.data.match.proposal import propose_mapping
from kinscore.data.schema.spelling import name_key
from studies.harmonising.exports import Export, export
from studies.real_sites import DATA

OUTCOMES = ("right", "right, flagged", "wrong, flagged", "wrong, found by the check", "wrong, unnoticed")
MOST_ROWS = 1000


def _read(name, rule, cells: pl.Series, mapping: SiteMapping):
    findings = Findings("")
    values = Coder(name, rule, ".", mapping, findings).code(cells, np.arange(len(cells)))
    return values, bool(findings.all_problems())


def _is_right(name, rule, site: Export, mapping: SiteMapping) -> bool:
    (expected, _), entry = _read(name, rule, site.truth[name], SiteMapping()), mapping.of(name)
    if entry.absent or np.isnan(expected).all():
        return entry.absent and np.isnan(expected).all()
    cells = {name_key(own): column for own, column in site.cells.items()}.get(name_key(entry.name or name))
    if cells is None:
        return False
    found, is_refused = _read(name, rule, cells, mapping)
    return not is_refused and np.allclose(found, expected, rtol=2e-3, atol=1e-3, equal_nan=True)


def measure(federation: str, wordings: dict, seed: int, verbose: bool) -> Counter:
    first, *others = sorted((DATA / wordings.get("folder", federation)).glob("*.csv"))
    schema, _ = draft([profile("first", first, label=wordings.get("label", "y"))])
    counts = Counter()
    for number, path in enumerate(others[:5]):
        rows = pl.read_csv(path, infer_schema=False)
        rows = rows.sample(min(len(rows), MOST_ROWS), seed=seed).select(
            name for name in rows.columns if name in schema.names
        )
        with tempfile.TemporaryDirectory() as folder:
            site = export(rows, wordings, number, seed, Path(folder))
            proposal = propose_mapping("site", site.path, schema)
            mapping = SiteMapping.from_toml(proposal.to_toml(), "the mapping").settled()
            checkup = check("site", site.path, schema, mapping)
        told = "\n".join(checkup.problems + checkup.fixes)
        for name, rule in {schema.label.name: schema.label, **schema.columns}.items():
            guess = proposal.guesses[name]
            if _is_right(name, rule, site, mapping):
                outcome = OUTCOMES[bool(guess.doubts)]
            else:
                outcome = OUTCOMES[2 if guess.doubts else 3 if f'column "{name}"' in told else 4]
            counts[outcome] += 1
            if outcome in OUTCOMES[3:] or (verbose and outcome != "right"):
                print(
                    f"{federation}, seed {seed}, {path.stem}, {name}: {outcome}. {guess.keys}", *guess.doubts
                )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=("tuning", "held-out"), nargs="?", default="held-out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--verbose", action="store_true", help="List every entry that needs a person.")
    arguments = parser.parse_args()
    wordings = tomllib.loads(Path(__file__).with_name(f"{arguments.set}.toml").read_text(encoding="utf-8"))
    results = {
        name: sum((measure(name, wording, seed, arguments.verbose) for seed in arguments.seeds), Counter())
        for name, wording in wordings.items()
    }
    print("| federation | entries |", " | ".join(OUTCOMES), "|\n" + "|---" * (2 + len(OUTCOMES)) + "|")
    for name, counts in (results | {"all": sum(results.values(), Counter())}).items():
        shares = (f"{counts[outcome]} ({counts[outcome] / counts.total():.0%})" for outcome in OUTCOMES)
        print(f"| {name.removeprefix('federations/')} | {counts.total()} |", " | ".join(shares), "|")


if __name__ == "__main__":
    main()
