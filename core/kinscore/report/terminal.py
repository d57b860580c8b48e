"""A result in the terminal. Nothing is cut off, and nothing depends on colour."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from kinscore.advice.groups import pairs_by_site, standing
from kinscore.report import comparisons, disclosure, gains, methods, wording
from kinscore.report.answer import answer, focus, suitable_partners, telling_pairs
from kinscore.report.fixes import fixes
from kinscore.report.letter import letter
from kinscore.report.validation import write_table
from kinscore.report.writer import STYLES, Writer
from kinscore.result import PairResult, Result
from kinscore.text import count, listing, number

_MOST_LISTED_PAIRS = 21
_MOST_MATRIX_SITES = 32
_MOST_REASONS = 6
_MOST_WARNINGS = 20
_BRIEFLY = "A score runs from 0 (alike) to 1. --report explains each figure and verdict."


def show(result: Result, console: Console) -> None:
    out = Writer(console)
    title = f"Study {result.study}" if result.study else "kinscore"
    out.line(f"{title}: {wording.extent(result)}", "bold")
    if result.synthetic:
        out.line(wording.SYNTHETIC, "yellow")
    if result.member:
        out.line(wording.member(result.member))
    if cohort := methods.cohort(result):
        out.line(cohort)

    found, has_forecast = answer(result), bool(gains.forecasts(result))
    out.heading(found.headline)
    for paragraph in letter(result):
        out.line(paragraph)
    out.items(finding.text for finding in found.findings)
    if has_forecast:
        _gains(result, out)
        _models(result, out)
    _fixes(result, out, has_forecast=has_forecast)
    if result.pairs:
        _scores(result, out, brief=has_forecast)
    if not has_forecast:
        _reasons(result, out)
    if changes := list(wording.changes(result, _MOST_REASONS)):
        out.heading(f"Since the last study: {changes[0]}")
        out.items(changes[1:])
    if result.missing:
        out.heading("Missing pairs")
        out.items(wording.missing_by_reason(result, _MOST_WARNINGS))
    if not has_forecast:
        _sites(result, out)
    _privacy(result, out)
    if result.warnings:
        out.heading("Warnings", "bold yellow")
        out.items(result.warnings[:_MOST_WARNINGS])
        if rest := len(result.warnings[_MOST_WARNINGS:]):
            out.items([f"And {rest:,} more, which --json and --report list."])


def _gains(result: Result, out: Writer) -> None:
    rows = gains.leading(result)
    numbers = {site.name: str(index) for index, site in enumerate(result.sites, 1)}
    columns = {
        "#": [numbers[row.member] for row in rows] if _is_matrix(result) else [],
        "member": [] if result.member else [row.member for row in rows],
        "with" if result.member else "train with": [row.partners for row in rows],
        "error": [
            f"{wording.error_change(row.loss)} ({wording.error_range(row.interval)})" if row.interval else ""
            for row in rows
        ],
        "chance": [wording.chance(row.chance) for row in rows],
        "all in one": [wording.error_change(row.together) for row in rows],
        "flexible": [wording.error_change(row.option.flexible_loss) if row.option else "" for row in rows],
        "AUC": [gains.auc(row.option) for row in rows],
        "note": [row.remark for row in rows],
    }
    out.table(columns)
    keys = {
        "error": gains.KEY,
        "chance": "Chance is that of a gain.",
        "all in one": "All in one is the change if everyone shared one model.",
        "flexible": "Flexible is the change for a model such as gradient boosting.",
    }
    if key := " ".join(text for head, text in keys.items() if any(columns[head])):
        out.line(key, "dim")


def _models(result: Result, out: Writer) -> None:
    if not (members := comparisons.by_member(result)):
        return
    if result.member in members:
        out.heading("Your model, cross-validated on your rows (95% intervals)")
        write_table(members[result.member], "model", out, counts=False)
        return
    figure = comparisons.main_figures(members)[0]
    out.heading(f"The model that each member gets now: its cross-validated {figure.heading}")
    kinds = next(iter(members.values()))
    out.table(
        {"member": [*members], **{k: [figure.of(each[k])[0] for each in members.values()] for k in kinds}}
    )


def _fixes(result: Result, out: Writer, *, has_forecast: bool) -> None:
    found = [f"{listing(fix.sites)}: {fix.text}" for fix in fixes(result) if has_forecast]
    if found := [*found, *methods.absent(result)]:
        cut = f" ({_MOST_REASONS} of {len(found)}; --report has more)" if found[_MOST_REASONS:] else ""
        out.heading(f"To check{cut}")
        out.items(found[:_MOST_REASONS])


def _is_listed(result: Result) -> bool:
    return len(result.pairs) <= _MOST_LISTED_PAIRS or focus(result) is not None


def _is_matrix(result: Result) -> bool:
    return not _is_listed(result) and len(result.sites) <= _MOST_MATRIX_SITES


def _scores(result: Result, out: Writer, *, brief: bool) -> None:
    ranked = sorted(result.pairs, key=standing)
    if _is_matrix(result):
        key = _matrix(result, out)
    else:
        if not _is_listed(result):
            out.heading(f"The 5 best and 5 worst of {len(ranked):,} pairs (--csv and --json give all)")
            ranked = ranked[:5] + ranked[-5:]
        key = _pair_table(result, ranked, out, brief=brief)
        if brief:
            out.line(_BRIEFLY, "dim")
            return
    out.console.print()
    for note in filter(None, (key, _BRIEFLY if brief else wording.scale(result))):
        out.line(note, "dim")


def _pair_table(result: Result, pairs: Sequence[PairResult], out: Writer, *, brief: bool) -> str:
    """Print a row for each pair. Return the key."""
    columns: dict[str, list[str]] = {
        "pair": [f"{pair.a} / {pair.b}" for pair in pairs],
        wording.measure(result): [number(pair.score) for pair in pairs],
        "band": [pair.band or "" for pair in pairs] if wording.has_bands(result) else [],
        "floor": ["" if pair.floor is None else number(pair.floor) for pair in pairs],
        "excess": ["" if pair.excess is None else number(pair.excess) for pair in pairs],
        "90% interval": [wording.interval(pair, 2) for pair in pairs],
        "conflict": ["" if pair.label_conflict is None else number(pair.label_conflict, 2) for pair in pairs],
        "error": [wording.error_change(pair.pooling_loss) for pair in pairs],
        "verdict": [pair.verdict or "" for pair in pairs],
    }
    if brief:
        # The paper's band can read "helps" where the forecast shows harm. The report's annex has it.
        columns |= {"band": [], "floor": [], "conflict": [], "error": []}
    # The floor follows from score and excess, and the reasons below give a conflict that matters.
    for spare in ("floor", "conflict"):
        if out.width(columns) > out.console.width:
            del columns[spare]
    out.table(columns)
    key = []
    if any(columns["excess"]):
        key.append("Excess is the score less the floor, which two samples of one population would get.")
    if any(columns.get("conflict", ())):
        key.append("Conflict is how much alike rows carry different labels.")
    if any(columns["error"]):
        key.append("Error is the predicted change in a model's error from pooling: below 0 is a gain.")
    return " ".join(key)


def _matrix(result: Result, out: Writer) -> str:
    """Print scores below the diagonal and verdicts above it, in as many blocks as need be. Return the key."""
    names = [site.name for site in result.sites]
    pairs_of = pairs_by_site(result)
    judged = any(pair.verdict for pair in result.pairs)
    banded = wording.has_bands(result) and not gains.forecasts(result)

    def cell(row: int, column: int) -> Text:
        pair = pairs_of[names[row]].get(names[column])
        if row == column:
            return Text("\\", "dim")
        if pair is None:
            return Text("-", "dim")
        if judged and column > row:
            return Text(
                wording.SYMBOLS[pair.verdict] if pair.verdict else "-", STYLES.get(pair.verdict or "", "")
            )
        if result.method != "ot":
            return Text(f"{pair.score:.3g}" if pair.score < 100 else number(pair.score))
        short = number(pair.score, 2).removeprefix("0").replace("1.00", "1.0")
        return Text(short, STYLES.get(pair.band or "", "") if banded else "")

    cells = [[cell(row, column) for column in range(len(names))] for row in range(len(names))]
    width = max(len(text) for row in cells for text in row) + 1
    labels = [out.text(f"{index:>2} {name}").plain for index, name in enumerate(names, 1)]
    margin = max(map(cell_len, labels))
    room = out.console.width - margin
    if room < width * len(names) and margin > 16:
        # Long names would crowd out the scores. The table of sites or members has them under these numbers.
        labels, margin, room = [label[:2] for label in labels], 2, out.console.width - 2
    blocks = -(-len(names) // max(room // width, 1))
    step = -(-len(names) // blocks)
    for start in range(0, len(names), step):
        shown = range(start, min(start + step, len(names)))
        out.console.print()
        heads = "".join(f"{column + 1:>{width}}" for column in shown)
        out.console.print(Text(" " * margin + heads, "bold"), soft_wrap=True)
        for label, row in zip(labels, cells, strict=True):
            line = Text(label + " " * (margin - cell_len(label)))
            for column in shown:
                line.append(" " * (width - len(row[column]))).append(row[column])
            out.console.print(line, soft_wrap=True)

    key = []
    if judged:
        symbols = ", ".join(f"{verdict} ({symbol})" for verdict, symbol in wording.SYMBOLS.items())
        key.append(f"Below the diagonal, the score. Above it, the verdict: {symbols}.")
    if 2 * len(result.pairs) < len(names) * (len(names) - 1):
        key.append("A dash marks a pair with no result.")
    return " ".join([*key, "Columns are numbered like the rows."])


def _reasons(result: Result, out: Writer) -> None:
    explained = [
        pair
        for pair in result.pairs
        if pair.verdict != "pool" and (pair.advice or pair.columns or pair.swapped_classes)
    ]
    if not explained:
        return
    cut = f" ({_MOST_REASONS} of the {count(len(explained), 'pair')} that are not pool)"
    out.heading("Why" + (cut if len(explained) > _MOST_REASONS else ""))
    for pair in telling_pairs(explained, _MOST_REASONS):
        out.line(f"{pair.a} / {pair.b}: {pair.advice or pair.verdict or ''}", first="- ")
        if swaps := wording.swaps(pair):
            conflict = (
                "" if pair.label_conflict is None else f" Label conflict: {number(pair.label_conflict, 2)}."
            )
            out.line(swaps + conflict, first="  ")
        if pair.columns:
            columns = [f"{c.column} ({c.hint})" if c.hint else c.column for c in pair.columns[:3]]
            out.line(f"Differs most in {listing(columns)}.", first="  ")


def _sites(result: Result, out: Writer) -> None:
    sites = result.sites
    group_of = {name: str(index) for index, group in enumerate(result.groups or (), 1) for name in group}
    columns = {
        "#": [str(index) for index in range(1, len(sites) + 1)] if _is_matrix(result) else [],
        "site": [site.name for site in sites],
        "rows": [f"{site.rows:,}" for site in sites],
        "snapshot": [site.snapshot or "" for site in sites],
    }
    if any(site.rho is not None for site in sites):
        columns["rho"] = ["no noise" if site.rho is None else f"{site.rho:g}" for site in sites]
        columns["epsilon"] = [disclosure.epsilon(site) for site in sites]
        columns["delta"] = ["" if site.delta is None else f"{site.delta:g}" for site in sites]
    if len(result.groups or ()) > 1:
        columns["group"] = [group_of.get(site.name, "") for site in sites]
    if len(sites) > 2 and focus(result) is None:
        pairs_of = pairs_by_site(result)
        for most in (3, 2, 1):
            columns["best partners"] = [", ".join(_partners(pairs_of[site.name])[:most]) for site in sites]
            if out.width(columns) <= out.console.width:
                break
    out.table(columns)


def _partners(pairs: dict[str, PairResult]) -> list[str]:
    return suitable_partners(pairs) or ["none found" if pairs else "no result"]


def _privacy(result: Result, out: Writer) -> None:
    out.console.print()
    out.line(f"Privacy: {disclosure.guarantee(result)}")
    if result.sample != "stand-in":
        out.items(disclosure.limits(result))
