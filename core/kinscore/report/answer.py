"""The answer to "whom should we train with, and how?", in plain words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kinscore.advice.groups import conclude, gap, pairs_by_site, rank_partners, standing
from kinscore.report import gains, plan
from kinscore.report.letter import unconfirmed
from kinscore.report.wording import measure
from kinscore.result import PairResult, Result, Verdict
from kinscore.text import count, listing, number

_MOST_NAMES = 20


@dataclass(frozen=True)
class Finding:
    kind: str
    """A verdict, or `outlier`, `labels` or `missing`."""
    text: str


@dataclass(frozen=True)
class Answer:
    headline: str
    findings: tuple[Finding, ...]


def answer(result: Result) -> Answer:
    if not result.pairs:
        return Answer("No pair has a result.", tuple(_caveats(result)))
    if forecasts := gains.forecasts(result):
        planned = (Finding(*each) for each in plan.findings(result))
        doubts = (Finding("labels", text) for text in unconfirmed([*forecasts.values()]) if not result.member)
        return Answer(plan.headline(result), (*planned, *doubts, *_undecided(result), *_missing(result)))
    findings: list[Finding] = []
    if not any(pair.verdict for pair in result.pairs):
        headline = _by_distance(result)
    elif len(result.pairs) == 1 and not result.missing:
        headline = _for_pair(result.pairs[0])
    elif (site := focus(result)) is not None:
        headline, findings = _for_site(site, pairs_by_site(result)[site])
    else:
        headline, findings = _for_study(result if result.groups is not None else conclude(result))
    return Answer(headline, (*findings, *_caveats(result)))


def focus(result: Result) -> str | None:
    """The site that every pair includes: in a member's version, or a study of one site against the rest."""
    asked = [{pair.a, pair.b} for pair in result.pairs] + [{gone.a, gone.b} for gone in result.missing or ()]
    shared = set.intersection(*asked) if asked else set()
    return shared.pop() if len(shared) == 1 else None


def suitable_partners(pairs: Mapping[str, PairResult]) -> list[str]:
    """The peers worth naming, best first: the least bad of several `separate` pairs is no partner."""
    return [peer for peer in rank_partners(pairs) if pairs[peer].verdict in ("pool", "personalise", None)]


def telling_pairs(pairs: Sequence[PairResult], most: int) -> list[PairResult]:
    """The worst pairs, but no site more than twice while others wait: one outlier would fill the list."""
    worst_first = sorted(pairs, key=standing, reverse=True)
    seen: Counter[str] = Counter()
    chosen, passed = [], []
    for pair in worst_first:
        if max(seen[pair.a], seen[pair.b]) < 2:
            chosen.append(pair)
            seen.update((pair.a, pair.b))
        else:
            passed.append(pair)
    return sorted((chosen + passed)[:most], key=standing, reverse=True)


def _by_distance(result: Result) -> str:
    best, worst = min(result.pairs, key=gap), max(result.pairs, key=gap)
    if len(result.pairs) == 1:
        return f"{best.a} and {best.b} have a {measure(result)} of {number(best.score)}."
    if gap(best) == gap(worst):
        return "All pairs are equally alike."
    return f"{best.a} and {best.b} are the most alike; {worst.a} and {worst.b} are the least."


def _for_pair(pair: PairResult) -> str:
    both = f"{pair.a} and {pair.b}"
    return {
        "pool": f"{both} can train one model together.",
        "personalise": f"{both} can train together if each then adapts the model to its own data.",
        "separate": f"{both} should train separately.",
    }.get(pair.verdict or "", f"This study cannot tell whether {both} should train together.")


def _for_site(site: str, pairs: Mapping[str, PairResult]) -> tuple[str, list[Finding]]:
    sentences: dict[Verdict, str] = {
        "pool": "{site} can train one model with {peers}.",
        "personalise": "{site} can train with {peers}, if it then adapts the model to its own data.",
        "inconclusive": "This study cannot tell whether {site} should train with {peers}.",
        "separate": "{site} should not share a model with {peers}.",
    }
    ranked = rank_partners(pairs)
    headline, findings = "", []
    for verdict, sentence in sentences.items():
        peers = [peer for peer in ranked if pairs[peer].verdict == verdict]
        if not peers:
            continue
        # "Any of": that each suits this site does not show that they suit each other.
        lead = "any of " if len(peers) > 1 else ""
        if not headline:
            named = listing(peers) if len(peers) <= 3 else f"{len(peers)} sites"
            headline = sentence.format(site=site, peers=lead + named)
            if len(peers) <= 3:
                continue
        findings.append(
            Finding(verdict, sentence.format(site=site, peers=lead + listing(peers, _MOST_NAMES)))
        )
    return headline, findings


def _for_study(result: Result) -> tuple[str, list[Finding]]:
    groups, sites = result.groups or (), len(result.sites)
    grouped = sum(map(len, groups))
    verdicts = Counter(pair.verdict for pair in result.pairs)
    findings = []
    if len(groups) == 1 and grouped == sites:
        headline = f"All {sites} sites can train one model together."
    elif len(groups) == 1 and grouped <= 3:
        headline = f"{listing(groups[0])} can train one model together."
    elif len(groups) == 1:
        headline = f"{grouped} of the {sites} sites can train one model together."
        findings.append(Finding("pool", f"The group: {listing(groups[0], _MOST_NAMES)}."))
    elif groups:
        who = f"The {sites} sites" if grouped == sites else f"{grouped} of the {sites} sites"
        headline = f"{who} form {len(groups)} groups, and each group can train one model."
        for index, group in enumerate(groups[:8], 1):
            findings.append(
                Finding("pool", f"Group {index} ({len(group)} sites): {listing(group, _MOST_NAMES)}.")
            )
        if groups[8:]:
            findings.append(
                Finding("pool", f"The table of sites gives {count(len(groups[8:]), 'more group')}.")
            )
    elif verdicts["personalise"]:
        headline = "No pair was shown to suit one shared model, but some can train together and personalise."
    elif not verdicts["inconclusive"]:
        headline = "The sites that were compared should train separately."
    elif verdicts["separate"]:
        headline = "This study found no sites that should train together."
    else:
        headline = "This study cannot tell which sites should train together."
    findings.extend(_ungrouped(result))
    if result.outliers:
        stand = "is an outlier: it differs" if len(result.outliers) == 1 else "are outliers: they differ"
        findings.append(
            Finding("outlier", f"{listing(result.outliers, _MOST_NAMES)} {stand} from most sites.")
        )
    if 0 < verdicts["inconclusive"] < len(result.pairs):
        undecided = f"{verdicts['inconclusive']:,} of the {len(result.pairs):,} pairs"
        findings.append(Finding("inconclusive", f"The evidence is too weak to decide {undecided}."))
    return headline, findings


def _ungrouped(result: Result) -> Iterator[Finding]:
    """The sites outside every group, by the best verdict that each has."""
    sentences: dict[Verdict, str] = {
        "pool": "{sites} can pool with {peers}, but not with a whole group.",
        "personalise": "{sites} can train with {peers}, and should then adapt the model to {their} own data.",
        "inconclusive": "For {sites} the study found no partner, and could not rule one out.",
        "separate": "{sites} should train alone.",
    }
    grouped = {name for group in result.groups or () for name in group}
    pairs_of = pairs_by_site(result)
    best: dict[Verdict | None, list[str]] = {}
    for name, pairs in pairs_of.items():
        if pairs and name not in grouped:
            verdicts = {pair.verdict for pair in pairs.values()}
            best.setdefault(next((v for v in sentences if v in verdicts), None), []).append(name)
    for verdict, sentence in sentences.items():
        if not (names := best.get(verdict)):
            continue
        suited = [
            [peer for peer, pair in pairs_of[name].items() if pair.verdict == verdict] for name in names
        ]
        if len(names) == 1:
            peers = listing([peer for peer in rank_partners(pairs_of[names[0]]) if peer in suited[0]], 3)
        elif all(set(own) == set(names) - {name} for name, own in zip(names, suited, strict=True)):
            peers = "each other"
        else:
            peers = "their best partners"
        their = "its" if len(names) == 1 else "their"
        yield Finding(verdict, sentence.format(sites=listing(names, _MOST_NAMES), peers=peers, their=their))


def _caveats(result: Result) -> Iterator[Finding]:
    if result.classes is None and any(pair.verdict for pair in result.pairs):
        yield Finding("labels", "Only the features were compared. The sites' labels may still disagree.")
    if swapped := [pair for pair in result.pairs if pair.swapped_classes]:
        shared = set.intersection(*({pair.a, pair.b} for pair in swapped))
        if len(swapped) == 1:
            where = f"between {swapped[0].a} and {swapped[0].b}"
        elif shared:
            where = f"between {shared.pop()} and {count(len(swapped), 'other site')}"
        else:
            where = f"in {count(len(swapped), 'pair')}"
        yield Finding("labels", f"Labels seem swapped {where}. Check how the outcome is coded.")
    yield from _missing(result)


def _undecided(result: Result) -> Iterator[Finding]:
    reasons = Counter(pair.advice for pair in result.pairs if pair.verdict == "inconclusive")
    for advice, _ in reasons.most_common(1):
        pairs = f"{reasons.total():,} of {count(len(result.pairs), 'pair')}"
        yield Finding("inconclusive", f"The verdict is open for {pairs}. {advice or ''}")


def _missing(result: Result) -> Iterator[Finding]:
    if result.missing:
        scored = {name for pair in result.pairs for name in (pair.a, pair.b)}
        text = f"There is no result for {count(len(result.missing), 'pair')}"
        absent = [site.name for site in result.sites if site.name not in scored]
        if (centre := focus(result)) is not None:
            # These sites may well have results with others, which this version does not hold.
            peers = [pair.b if pair.a == centre else pair.a for pair in result.missing]
            text += f": with {listing(peers, _MOST_NAMES)}" if scored else ""
        elif scored and absent:
            text += f", and none at all for {listing(absent, _MOST_NAMES)}"
        yield Finding("missing", text + ".")
