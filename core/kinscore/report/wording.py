"""What the terminal and the page both say about a study's kind, its bands and single pairs."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kinscore.result import PairResult, Result, Verdict
from kinscore.text import count, listing, number, percent

SYMBOLS: dict[Verdict, str] = {"pool": "=", "personalise": "~", "separate": "x", "inconclusive": "?"}

MEANINGS: dict[Verdict, str] = {
    "pool": "One shared model is not expected to do worse than training alone.",
    "personalise": "Train together, then adapt the model to each site.",
    "separate": "The labels disagree, so training together would do harm.",
    "inconclusive": "The study cannot tell.",
}

SYNTHETIC = "Synthetic data: these sites and their rows were generated."

_METHODS = {
    "otdd": "optimal transport dataset distance (OTDD)",
    "aad": "autoencoder distance (AAD)",
    "wasserstein": "Wasserstein distance",
    "kl": "Kullback-Leibler divergence",
}


def measure(result: Result) -> str:
    return "score" if result.method == "ot" else "distance"


def extent(result: Result) -> str:
    """`masked mode, stand-in rows, 4 sites, 6 pairs`."""
    parts = [f"{result.mode} mode", count(len(result.sites), "site"), count(len(result.pairs), "pair")]
    if result.as_given:
        parts.insert(1, "features as given")
    if result.sample and result.mode != "open":
        parts.insert(1, f"{result.sample} rows")
    if result.missing:
        parts[-1] += f" ({len(result.missing):,} missing)"
    return ", ".join(parts)


def member(name: str) -> str:
    return f"The version for {name}: it holds only the pairs that {name} is in."


def has_bands(result: Result) -> bool:
    return result.method == "ot" and result.classes is not None and any(pair.band for pair in result.pairs)


def scale(result: Result) -> str:
    """How to read the score, or why the paper's bands do not apply to it."""
    if result.method != "ot":
        name = _METHODS.get(result.method, result.method)
        return f"This is the {name}. Lower means more alike. It has no bands and no fixed scale."
    opening = "A score runs from 0 (alike) to 1."
    if result.classes is None:
        return f"{opening} No label was used, so the published bands do not apply."
    if not has_bands(result):
        return opening
    pairs = Counter(pair.band for pair in result.pairs)
    judged = any(pair.verdict for pair in result.pairs)
    advice = " Where band and verdict disagree, follow the verdict." if judged else ""
    return (
        f"{opening} By the published bands, collaboration helps up to 0.2 ({count(pairs['helps'], 'pair')}), "
        f"is uncertain up to 0.3 ({count(pairs['uncertain'], 'pair')}), "
        f"and hurts above that ({count(pairs['hurts'], 'pair')}).{advice}"
    )


def interval(pair: PairResult, digits: int = 3) -> str:
    if pair.excess_interval is None:
        return ""
    return " to ".join(number(end, digits) for end in pair.excess_interval)


def error_change(loss: float | None) -> str:
    """A log ratio of errors, as a change in per cent. Past ten times the error, the figure tells no more."""
    if loss is None:
        return ""
    if loss > math.log(11):
        return ">+999%"
    change = math.expm1(loss)
    return f"{change:+z.1%}" if abs(change) < 0.0995 else f"{change:+.0%}"


def chance(share: float | None) -> str:
    """Rounded down, so that no gain looks likelier than it is."""
    return "" if share is None else f"{min(math.floor(100 * share + 1e-9), 99)}%"


def model(result: Result) -> str:
    return f'model of "{result.label}"' if result.label else "model"


def error_range(interval: tuple[float, float]) -> str:
    return " to ".join(map(error_change, interval))


def prediction(pair: PairResult) -> str | None:
    if pair.pooling_loss is None:
        return None
    words = f"Predicted error if pooled: {error_change(pair.pooling_loss)}"
    if pair.pooling_loss_interval is not None:
        words += f" ({error_range(pair.pooling_loss_interval)})"
    return words + "."


def swaps(pair: PairResult, most: int = 4) -> str | None:
    if not pair.swapped_classes:
        return None
    if len(pair.swapped_classes) == 2 and pair.swapped_classes[0] == pair.swapped_classes[1][::-1]:
        return 'The labels "{}" and "{}" seem swapped.'.format(*pair.swapped_classes[0])
    found = [f'"{own}" at {pair.a} resembles "{other}" at {pair.b}' for own, other in pair.swapped_classes]
    return f"Labels seem swapped: {listing(found, most)}."


def shares(pair: PairResult) -> str | None:
    if pair.feature_share is None or not pair.label_share:
        return None
    return f"Features make {pair.feature_share:.0%} of the score, labels {pair.label_share:.0%}."


def moved_classes(pair: PairResult, classes: Sequence[str], most: int = 4) -> str:
    """The classes that lie furthest from the class of the same name at the other site."""
    own = [(row[index], classes[index]) for index, row in enumerate(pair.class_distances or ())]
    return ", ".join(f'"{name}" {number(distance, 2)}' for distance, name in sorted(own, reverse=True)[:most])


def class_mix(mix: Mapping[str, float], most: int = 4) -> str:
    shown = list(mix) if len(mix) <= most else sorted(mix, key=mix.__getitem__, reverse=True)[: most - 1]
    rest = [f"{len(mix) - len(shown)} more"] if len(shown) < len(mix) else []
    return ", ".join([f'"{name}" {percent(mix[name])}' for name in shown] + rest)


def is_repeat(result: Result) -> bool:
    return any(pair.previous_score is not None or pair.previous_verdict for pair in result.pairs)


def changes(result: Result, most: int) -> Iterator[str]:
    """What moved since the study that this one repeats: changed verdicts, then the largest moves in score."""
    repeated = [pair for pair in result.pairs if pair.previous_score is not None or pair.previous_verdict]
    if not repeated:
        return
    summary = f"{count(len(repeated), 'pair')} repeated"
    if any(pair.previous_verdict for pair in repeated):
        summary += f", {count(sum(map(_verdict_changed, repeated)), 'verdict')} changed"
    if new := len(result.pairs) - len(repeated):
        summary += f", {count(new, 'pair')} new"
    yield summary + (f". The {most} largest changes:" if len(repeated) > most else ".")
    repeated.sort(key=lambda pair: (not _verdict_changed(pair), -_move(pair)))
    for pair in repeated[:most]:
        parts = []
        if _verdict_changed(pair):
            parts.append(f"was {pair.previous_verdict}, now {pair.verdict}")
        elif pair.previous_verdict:
            parts.append(f"still {pair.previous_verdict}" if pair.verdict else f"was {pair.previous_verdict}")
        if pair.previous_score is not None:
            parts.append(f"score from {number(pair.previous_score)} to {number(pair.score)}")
        yield f"{pair.a} and {pair.b}: {'; '.join(parts)}."


def missing_by_reason(result: Result, most: int) -> Iterator[str]:
    """One site that stays away loses all of its pairs for one reason, which is then given once."""
    lost: dict[str, list[str]] = {}
    for pair in result.missing or ():
        lost.setdefault(pair.reason, []).append(f"{pair.a} / {pair.b}")
    for reason, pairs in list(lost.items())[:most]:
        yield f"{listing(pairs, 3)}: {reason}"
    if rest := sum(len(pairs) for pairs in list(lost.values())[most:]):
        yield f"And {count(rest, 'more pair')}, which the CSV and the JSON list."


def _verdict_changed(pair: PairResult) -> bool:
    return bool(pair.verdict and pair.previous_verdict and pair.verdict != pair.previous_verdict)


def _move(pair: PairResult) -> float:
    return 0.0 if pair.previous_score is None else abs(pair.score - pair.previous_score)
