"""The study's figures, as Markdown."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.stats import spearmanr

from studies.training import scores, transfer
from studies.training.records import Record
from studies.training.sites import DATA_SETS, natural
from studies.training.truth import METHODS

Measures = dict[str, np.ndarray]


def rank(x: Iterable[float], y: Iterable[float]) -> float:
    return float(spearmanr(list(x), list(y)).statistic)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def measures(records: Sequence[Record]) -> Measures:
    """Each distance for each pair."""
    return {name: np.array([r.distances[name] for r in records]) for name in records[0].distances}


def correlations(records: Sequence[Record], found: Measures, fresh: Sequence[Record]) -> str:
    loss = np.array([record.loss for record in records])
    data_sets = np.array([record.case.data_set for record in records])
    real = np.array([record.case.kind == "natural" for record in records])
    on_fresh = measures(fresh)
    header = ["measure", "Joint", "natural pairs", "within a data set", "other labels", *METHODS[1:]]
    rows = [
        [
            name,
            rank(values, loss),
            rank(values[real], loss[real]),
            float(np.mean([rank(values[data_sets == one], loss[data_sets == one]) for one in DATA_SETS])),
            rank(on_fresh[name], (record.loss for record in fresh)),
            *(rank(values, (record.truth.loss(method) for record in records)) for method in METHODS[1:]),
            rank(values, (record.truth.diversity for record in records)),
        ]
        for name, values in found.items()
    ]
    lines = [_table([*header, "gradient diversity"], rows), ""]
    lines.append(f"{len(records)} pairs, {real.sum()} natural; {len(fresh)} with other labels.")
    half = rank(*zip(*(record.truth.halves for record in records), strict=True))
    whole = 2 * half / (1 + half)
    lines.append(
        f"Split-half reliability {half:.2f}, {whole:.2f} at full length; cap {math.sqrt(whole):.2f}."
    )
    return "\n".join(lines)


def paper(records: Sequence[Record]) -> str:
    """The paper's bands, and its claim about the regulariser."""
    lines = []
    for band in ("helps", "uncertain", "hurts"):
        own = [record for record in records if record.pair.band == band]
        unflipped = [record for record in own if record.case.kind != "flipped"]
        lines.append(
            f"Band {band}: {len(own)} pairs; Joint helped {sum(r.helped for r in own)} and hurt "
            f"{sum(r.hurt for r in own)} (without flipped labels {sum(r.hurt for r in unflipped)} of "
            f"{len(unflipped)}); FedAvg hurt {sum(r.truth.hurt('FedAvg') for r in own)}."
        )
    for method in ("pFedMe", "Ditto"):
        pulls = [record.truth.log_pull[method] for record in records]
        pairs = [record.pair for record in records]
        lines.append(
            f"{method}'s regulariser: rank correlation {rank((p.score for p in pairs), pulls):.2f} with the "
            f"score and {rank((p.excess for p in pairs), pulls):.2f} with the excess."
        )
    for name in ("hurt", "helped"):
        own = [record for record in records if getattr(record, name)]
        medians = ", ".join(f"{m} {np.median([r.truth.loss(m) for r in own]):+.3f}" for m in METHODS)
        lines.append(f"Median loss in the {len(own)} pairs where Joint clearly {name}: {medians}.")
    return "\n".join(lines)


def route_distances(route: transfer.Route) -> dict[str, float]:
    sites = [route.source, route.target]
    pair = scores.scored(route.name, sites, scores.OPEN)[0]
    own = {"published score": pair.score, "excess": pair.excess}
    return own | scores.other_distances(route.name, sites)


def transfers() -> str:
    between, augmented = transfer.between_data_sets(), transfer.from_augmented()
    loss = {route.name: transfer.change(route).loss for route in between + augmented}
    found = {route.name: route_distances(route) for route in between + augmented}
    choices = [[r.name for r in between if r.target.name == target] for target in natural("digits")]
    rows = [
        [
            name,
            sum(min(routes, key=loss.get) == min(routes, key=lambda r: found[r][name]) for routes in choices),
            *(
                rank((found[r.name][name] for r in routes), (loss[r.name] for r in routes))
                for routes in (between, augmented)
            ),
        ]
        for name in found[between[0].name]
    ]
    table = _table(["distance", "best source, of 3 targets", "6 routes", "10 sources for USPS"], rows)
    return f"{table}\n\n{'; '.join(f'{name} {value:+.2f}' for name, value in loss.items())}."


def settings(varied: Mapping[str, Mapping[str, Sequence]]) -> str:
    """`varied` holds the even splits at even places."""
    base = varied["sample rows"]["1000"]
    rows = [
        [
            f"{name} {level}",
            f"{np.mean([pair.score for pair in pairs]):.3f}",
            f"{np.mean([abs(pair.excess) for pair in pairs[::2]]):.3f}",
            rank((pair.score for pair in pairs), (pair.score for pair in base)),
        ]
        for name, levels in varied.items()
        for level, pairs in levels.items()
    ]
    return _table(["setting", "mean score", "excess of splits", "rank against default"], rows)
