"""Constructed results. Sites lie on a line, and a pair's excess is the distance between its two."""

import io
import itertools

import pytest
from rich.console import Console

from kinscore.advice.groups import conclude
from kinscore.model import Comparison, Performance
from kinscore.report.terminal import show
from kinscore.result import (
    Coalition,
    ColumnDifference,
    Forecast,
    Histogram,
    MissingPair,
    Option,
    PairResult,
    Place,
    Result,
    SiteResult,
)


def pair_of(a, b, excess, classes, column):
    verdict = "pool" if excess < 0.04 else "personalise" if excess < 0.2 else "separate"
    if 0.04 <= excess < 0.05:
        verdict = "inconclusive"
    score = 0.08 + excess
    return PairResult(
        a=a,
        b=b,
        score=score,
        band="helps" if score <= 0.2 else "uncertain" if score <= 0.3 else "hurts",
        floor=0.08,
        excess=excess,
        excess_interval=(excess - 0.015, excess + 0.02),
        label_conflict=0.1 if excess > 0.3 else 0.0,
        swapped_classes=(classes,) if excess > 0.3 else None,
        verdict=verdict,
        advice=f"The advice for a verdict of {verdict}.",
        feature_share=0.7,
        label_share=0.3,
        class_distances=((0.05, 0.6), (0.55, 0.1)),
        columns=(ColumnDifference(column=column, size=5 * excess, hint="another unit?"),),
    )


def study_of(sites, *, absent=(), classes=("no", "yes"), column="creatinine", **fields):
    names = [f"region_{index:02}" for index in range(1, sites + 1)] if isinstance(sites, int) else sites
    place = {
        name: (0, 0.01, 0.13, 0.4)[index % 4] + 0.0071 * (index // 4 % 7) for index, name in enumerate(names)
    }
    asked = list(itertools.combinations(names, 2))
    lost = [(a, b) for a, b in asked if a in absent or b in absent]
    values = {
        "mode": "masked",
        "classes": classes,
        "sites": tuple(
            SiteResult(
                name=name,
                rows=1200 + 37 * index,
                sample_rows=1000,
                rho=0.5,
                epsilon=5.2215,
                delta=1e-6,
                snapshot="2026-03-31",
                class_mix={classes[0]: 0.93 - index / 1000, classes[1]: 0.07 + index / 1000},
            )
            for index, name in enumerate(names)
        ),
        "pairs": tuple(
            pair_of(a, b, abs(place[a] - place[b]), classes, column) for a, b in asked if (a, b) not in lost
        ),
        "missing": tuple(MissingPair(a=a, b=b, reason="the site stayed offline") for a, b in lost) or None,
    }
    return conclude(Result(**values | fields))


def with_forecast(result):
    """A partner's loss is its excess less 0.05, and a set's the mean of its partners'."""
    loss = {(p.a, p.b): p.excess - 0.05 for p in result.pairs} | {
        (p.b, p.a): p.excess - 0.05 for p in result.pairs
    }

    def option(name, partners):
        value = sum(loss[name, peer] for peer in partners) / len(partners)
        return Option(
            partners=partners,
            loss=value,
            loss_interval=(value - 0.01, value + 0.01),
            chance_of_gain=0.9 if value < 0 else 0.1,
            flexible_loss=value - 0.03,
            flexible_loss_interval=(value - 0.05, value - 0.01),
            auc_gain=-value / 2,
            mismatch="ranking" if value > 0.2 else "calibration" if value > 0 else None,
        )

    def site_with(site):
        peers = tuple(peer for name, peer in loss if name == site.name)
        best = tuple(peer for peer in peers if loss[site.name, peer] < 0)
        sets = dict.fromkeys(filter(None, [*((peer,) for peer in peers), peers, best]))
        forecast = Forecast(view="own", recommended=best, options=[option(site.name, each) for each in sets])
        column = result.pairs[0].columns[0].column
        histogram = Histogram(column=column, bins=(column, "missing"), own=(0.9, 0.1), pooled=(0.6, 0.4))
        place = Place(partners=(), together_loss=0.1, reason="No group suits it.")
        if site.name in team:
            figures = {"loss": -0.04, "loss_interval": (-0.05, -0.03), "chance_of_gain": 0.9, "reason": None}
            place = place.replace(partners=sorted({*team} - {site.name}), sharing="model", **figures)
        rows = {
            kind: Performance(rows=9, auc=auc)
            for kind, auc in (("alone", 0.701), ("peers", 0.702), ("borrowed", 0.703))
        }
        own = {
            "forecast": forecast,
            "place": place,
            "histograms": [histogram],
            "comparison": Comparison(**rows),
        }
        return site.replace(**own) if peers else site

    team = result.groups[0] if result.groups else ()
    return result.replace(
        label=result.classes[1],
        sample="stand-in",
        sites=[site_with(site) for site in result.sites],
        coalitions=[
            Coalition(
                members=group,
                losses=[-0.04] * len(group),
                chances_of_gain=[0.9] * len(group),
                flexible_losses=[-0.07] * len(group),
            )
            for group in result.groups[:1]
        ],
    )


@pytest.fixture
def forecast():
    return with_forecast


@pytest.fixture
def study():
    return study_of


@pytest.fixture
def hostile():
    """A result with markup, formulas and control characters in every field that holds free text."""
    names = ["<script>alert(1)</script>", "[red]x[/]", "=1+1", "\x1b[2Jwipe\r\n\u202e", '"><img src=x>{0}']
    return study_of(
        [*names, ":smile:"],
        absent=[":smile:"],
        classes=("<b>no</b>", "[/yes]\x07"),
        column="@SUM(A1)<i>\x9b",
        study="</title><svg onload=alert(1)>\x1b]0;title\x07",
        warnings=("[link=x]<iframe>\x1b[31m",),
    )


@pytest.fixture
def printed():
    def printed(result, width=80):
        file = io.StringIO()
        show(result, Console(file=file, width=width, force_terminal=False))
        return file.getvalue()

    return printed


@pytest.fixture
def altered():
    """Change fields of every pair, or of every site, and conclude again."""

    def altered(result, *, pairs=None, sites=None):
        pairs = tuple(pair.model_copy(update=pairs) for pair in result.pairs)
        sites = tuple(site.model_copy(update=sites) for site in result.sites)
        return conclude(result.model_copy(update={"pairs": pairs, "sites": sites}))

    return altered


@pytest.fixture
def distances():
    """A result of another method: a distance for each pair, and nothing else."""

    def distances(values, method="kl"):
        sites = next(n for n in itertools.count(2) if n * (n - 1) // 2 >= len(values))
        names = [f"s{index}" for index in range(sites)]
        asked = itertools.combinations(names, 2)
        pairs = [PairResult(a=a, b=b, score=value) for (a, b), value in zip(asked, values, strict=False)]
        records = [SiteResult(name=name, rows=50) for name in names]
        return conclude(Result(mode="open", method=method, sites=records, pairs=pairs))

    return distances
