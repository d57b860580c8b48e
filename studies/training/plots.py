"""The plots of docs/evidence/advice.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from studies.training import findings, transfer
from studies.training.records import Record
from studies.training.sites import DATA_SETS
from studies.training.truth import METHODS

_COLOURS = ("#999999", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#000000")
_MARKERS = "osD^vPX"
_LOSS_TICKS = (-0.3, -0.1, -0.03, 0, 0.03, 0.1, 0.3, 1, 3)


def _figure(columns: int, rows: int = 1, **shared: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 0.6 + 3.3 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, **shared).flat)
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _loss_axis(axes: Axes) -> None:
    axes.set_yscale("asinh", linear_width=0.03)
    axes.set_yticks(_LOSS_TICKS, [f"{tick:g}" for tick in _LOSS_TICKS])
    axes.minorticks_off()
    axes.axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)


def _scatter(
    axes: Axes, records: Sequence[Record], x: Sequence[float], y: Sequence[float], title: str
) -> None:
    data_sets = np.array([record.case.data_set for record in records])
    for name, colour, marker in zip(DATA_SETS, _COLOURS, _MARKERS, strict=True):
        own = data_sets == name
        axes.scatter(
            np.array(x)[own], np.array(y)[own], 18, colour, marker=marker, alpha=0.75, lw=0, label=name
        )
    axes.set_title(f"{title} (rank correlation {findings.rank(x, y):.2f})", fontsize=10)


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)


def measure(records: Sequence[Record], found: findings.Measures, path: Path) -> None:
    figure, axes = _figure(3, sharey=True)
    for one, name in zip(axes, ("published score", "excess", "OTDD"), strict=True):
        _loss_axis(one)
        _scatter(one, records, found[name], [record.loss for record in records], name)
        one.set_xlabel(name)
    axes[0].set_ylabel("real loss from pooling")
    _legend(figure, axes[0])
    figure.savefig(path, dpi=90)


def paper(records: Sequence[Record], path: Path) -> None:
    figure, axes = _figure(3, 2, sharex=True)
    score = [record.pair.score for record in records]
    for one, method in zip(axes, METHODS, strict=False):
        _loss_axis(one)
        _scatter(one, records, score, [record.truth.loss(method) for record in records], method)
        one.set(ylabel="loss against training alone", ylim=(-0.6, 6))
    _scatter(axes[4], records, score, [record.truth.diversity for record in records], "FedAvg")
    axes[4].set(ylabel="gradient diversity", yscale="log")
    _scatter(axes[5], records, score, [record.truth.log_pull["Ditto"] for record in records], "Ditto")
    axes[5].set_ylabel("log10 of the chosen regulariser")
    for one in axes:
        one.axvspan(0.2, 0.3, color="#eeeeee", zorder=-1)
    for one in axes[3:]:
        one.set_xlabel("published score")
    _legend(figure, axes[0])
    figure.savefig(path, dpi=90)


def transfers(path: Path) -> None:
    figure, axes = _figure(2)
    panels = {"Between data sets": transfer.between_data_sets(), "MNIST to USPS": transfer.from_augmented()}
    for one, (title, routes) in zip(axes, panels.items(), strict=True):
        score = {route.name: findings.route_distances(route)["published score"] for route in routes}
        routes = sorted(routes, key=lambda route: score[route.name])
        changes = [transfer.change(route) for route in routes]
        names = [route.name if one is axes[0] else route.source.name for route in routes]
        labels = [f"{name} ({score[route.name]:.2f})" for name, route in zip(names, routes, strict=True)]
        one.barh(labels, [c.loss for c in changes], xerr=[c.error for c in changes], color=_COLOURS[2])
        one.invert_yaxis()
        one.set(title=f"{title}, by score", xlabel="loss against training from scratch")
    figure.savefig(path, dpi=90)


def settings(varied: Mapping[str, Mapping[str, Sequence]], path: Path) -> None:
    figure, axes = _figure(len(varied), sharey=True)
    for one, (name, levels) in zip(axes, varied.items(), strict=True):
        lines = np.array([[pair.score for pair in pairs] for pairs in levels.values()]).T
        for place, line in enumerate(lines):
            i, shifted = divmod(place, 2)
            style = {"color": _COLOURS[i], "marker": _MARKERS[i], "linestyle": "-" if shifted else ":"}
            one.plot(list(levels), line, markersize=4, label=DATA_SETS[i] if shifted else None, **style)
        one.set_xlabel(name)
    axes[0].set_ylabel("score (dotted: a random split)")
    _legend(figure, axes[0])
    figure.savefig(path, dpi=90)
