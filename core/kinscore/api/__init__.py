"""`kinscore.compare` and `kinscore.simulate`, for data that one party holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping

from kinscore.api.other_methods import scored_otherwise
from kinscore.api.reading import DRAFTED, FilePath, read_sites
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import Source
from kinscore.errors import InputError
from kinscore.result import Result
from kinscore.score.distances import METHODS
from kinscore.score.weights import cost_shares
from kinscore.settings import SampleKind, Settings
from kinscore.study import local
from kinscore.study.methods import described


def compare(
    sites: Mapping[str, Source] | Iterable[FilePath],
    label: str | None = None,
    *,
    schema: Schema | FilePath | None = None,
    mappings: Mapping[str, SiteMapping | FilePath] | None = None,
    drop: str | Iterable[str] = (),
    no_label: bool = False,
    time: str | None = None,
    horizon: float | None = None,
    rows: int = 1000,
    seed: int = 0,
    as_given: bool = False,
    method: str = "ot",
    feature_weight: float = 1,
    label_weight: float = 1,
    regularisation: float = 1e-3,
    solver: str = "fast",
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Score every pair of sites, from 0 (alike) to 1. Nothing is private: all rows are read here.

    Args:
        sites: Each site's name and its data: a path, a pandas or Polars frame, or `(x, y)` arrays.
            A list of paths names each site after its file.
        label: The label's column. Arrays, image folders and a schema need none.
        schema: A schema or its path. Without one, it is drafted from the data.
        mappings: For any site, the mapping of its own names and codes onto the schema, or its path.
        drop: Columns to leave out.
        no_label: Score the features alone. The paper's bands do not apply then.
        time: For a time-to-event outcome, the column that says how long each row was followed.
            `label` then says whether the event ended that time.
        horizon: The time, in that column's units, by which the event counts.
        rows: The size of each site's sample. Statistics use all rows.
        seed: Picks the samples.
        as_given: The paper's formula to the letter, in raw units. It has no floor and no verdict.
        method: "ot", or another distance: "otdd", "aad", "wasserstein" or "kl".
        feature_weight: The weight of the cosine cost.
        label_weight: The weight of the distance between classes.
        regularisation: The weight of the entropy term in the transport plan.
        solver: "fast", or "exact" for the unregularised plan.
        progress: Called with the pairs done and the pairs in all.

    Raises:
        InputError: A source or an argument is wrong. The message says where, and what to do.
    """
    settings = Settings.checked(
        mode="open",
        rho=math.inf,
        sample="real",
        rows=rows,
        seed=seed,
        feature_weight=feature_weight,
        label_weight=label_weight,
        regularisation=regularisation,
        solver=solver,
    )
    if method != "ot" and method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose one of: ot, {", ".join(METHODS)}.')
    agreed, datasets, warnings = read_sites(
        sites, label, schema, mappings, drop, no_label, time, horizon, as_given=as_given
    )
    cost_shares(datasets[0].layout, settings)
    if method == "ot" and not as_given:
        result = local.run(datasets, settings, progress)
    else:
        result = scored_otherwise(datasets, settings, method, as_given, progress)
    return described(result, agreed, datasets).warned(before=warnings)


def simulate(
    sites: Mapping[str, Source] | Iterable[FilePath],
    label: str | None = None,
    rho: float = 0.5,
    sample: SampleKind | None = None,
    *,
    schema: Schema | FilePath | None = None,
    mappings: Mapping[str, SiteMapping | FilePath] | None = None,
    drop: str | Iterable[str] = (),
    no_label: bool = False,
    time: str | None = None,
    horizon: float | None = None,
    rows: int = 1000,
    seed: int = 0,
    feature_weight: float = 1,
    label_weight: float = 1,
    regularisation: float = 1e-3,
    solver: str = "fast",
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """What a private study of these sites would give: its releases, with real noise, in this process.

    Each site's forecast and `model` use its exact rows, so the result lies outside rho.

    Args:
        rho: Each site's zCDP budget. `math.inf` turns off the noise.
        sample: "stand-in" or "real". By default stand-ins, and real rows where `rho` is infinite.
        seed: Picks the samples. It never reaches the noise, so no two runs are the same.

    The other arguments are those of `compare`.
    """
    settings = Settings.for_study(
        sample,
        rho=rho,
        rows=rows,
        seed=seed,
        feature_weight=feature_weight,
        label_weight=label_weight,
        regularisation=regularisation,
        solver=solver,
    )
    agreed, datasets, warnings = read_sites(
        sites, label, schema, mappings, drop, no_label, time, horizon, private=math.isfinite(rho)
    )
    cost_shares(datasets[0].layout, settings)
    result = described(local.run(datasets, settings, progress), agreed, datasets)
    return result.warned(before=[DRAFTED, *warnings] if schema is None else warnings)
