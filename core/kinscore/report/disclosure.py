"""The guarantee, and what a study disclosed, in the words that every output shares."""

import math
from collections.abc import Collection, Iterable

from kinscore.privacy import accounting
from kinscore.result import Result, SiteResult
from kinscore.study.disclosures import READERS, Disclosure, Reader, leaving
from kinscore.text import listing

PUBLIC_FACTS = (
    "Outside rho are only the schema, absent columns, the data's date and whether it changed, the times of "
    "messages, and whether a site passed its checks and took part."
)
REAL_ROW_LIMITS: tuple[str, ...] = (
    "Rho covers the noised statistics only. What is computed from the real sample is exact: cosines, the "
    "row count, the sample's classes, floors and the result.",
    "Exact values add up over studies. So a site reuses one sample for each snapshot of its data, "
    "and its policy caps the rows exposed and the results opened.",
    "Collusion breaks it. The coordinator with one site of a pair can recover the other's sample, "
    "and in masked mode every sample linked to it through pairs.",
)
_ROTATION = (
    "Cosines give the sampled rows up to a rotation. A coordinator can undo that if it knows a few of the "
    "rows, and in part from their flags and categories, or from a second study of the same sample."
)


def best_guess(rho: float) -> int:
    """Of 100 guesses whether a person is there, at even odds, how many the best gets right, rounded up."""
    return math.ceil(100 * accounting.best_guess(rho))


def odds(rho: float) -> str:
    return (
        "even if all other parties collude and know every other row, they can tell whether a person is in "
        f"a site's data at most {best_guess(rho)} times in 100, where a coin gets 50"
    )


def guarantee(result: Result) -> str:
    """The privacy of a result, in one sentence."""
    if result.mode == "open":
        return "There is no coordinator and no privacy: one party read every site's rows."
    spent = [site.rho for site in result.sites if site.rho is not None]
    if len(spent) < len(result.sites) or not spent:
        return "No noise was added: the statistics are exact, and there is no differential privacy."
    site = max(result.sites, key=lambda site: site.rho or 0)
    budget = f"rho {max(spent):g}" + (
        f" (epsilon {epsilon(site)}, delta {site.delta:g})" if site.delta else ""
    )
    if result.sample != "stand-in":
        return (
            f"Each site spent {'at most ' * (len(set(spent)) > 1)}{budget} on its noised statistics, "
            "and put a sample of real rows into the secure computation."
        )
    return (
        f"Apart from public facts such as the schema, all that left a site follows from statistics noised "
        f"at {budget}: {odds(max(spent))}."
    )


def holds_exact_figures(result: Result) -> bool:
    """Whether any figure comes from a site's exact rows: in its own view, or with no privacy at all."""
    own = (site.histograms or (site.forecast and site.forecast.view == "own") for site in result.sites)
    return result.mode == "open" or any(own)


def limits(result: Result) -> tuple[str, ...]:
    """What the guarantee leaves out."""
    if result.mode == "open":
        return ()
    noised = any(site.rho is not None for site in result.sites)
    if result.sample == "stand-in":
        return (PUBLIC_FACTS,) if noised else ()
    return real_row_limits([result.mode])[0 if noised else 1 :]


def real_row_limits(modes: Collection[str]) -> tuple[str, ...]:
    return (*REAL_ROW_LIMITS, _ROTATION) if "masked" in modes else REAL_ROW_LIMITS


def who_read_what(result: Result) -> list[tuple[str, list[str]]]:
    if result.mode == "open":
        return []
    noised = all(site.rho is not None for site in result.sites)
    return by_reader(leaving([result.mode], [result.sample or "real"]), noised=noised)


def by_reader(entries: Iterable[Disclosure], *, noised: bool = True) -> list[tuple[str, list[str]]]:
    """Each set of readers, with what they can read and how it is protected."""
    groups: dict[tuple[Reader, ...], list[str]] = {}
    for entry in entries:
        protection = "exact" if entry.protection == "noised" and not noised else entry.protection
        groups.setdefault(entry.readers, []).append(f"{entry.what} ({protection})")
    return [(readers(names), items) for names, items in groups.items()]


def readers(names: Iterable[Reader]) -> str:
    return listing([READERS[name] for name in names])


def rounded_up(epsilon: float) -> str:
    """So that no site seems to have spent less than it did."""
    return f"{math.ceil(round(epsilon * 100, 6)) / 100:.2f}"


def epsilon(site: SiteResult) -> str:
    return "" if site.epsilon is None else rounded_up(site.epsilon)
