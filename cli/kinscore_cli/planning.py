"""Read the arguments of `study plan`, and print its prediction."""

import math
from collections.abc import Sequence
from pathlib import Path

from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore.report.wording import error_change
from kinscore.settings import Settings
from kinscore.study.modes import expected_traffic
from kinscore.study.planning import PlannedSite, plan
from kinscore.text import count
from kinscore_cli.inputs import by_site
from kinscore_cli.output import say, show_json, show_table


def _row_counts(values: Sequence[str]) -> dict[str, int]:
    counts = {}
    for site, rows in by_site("--site", values).items():
        if not rows.isdecimal():
            raise InputError(f'--site takes SITE=ROWS, and "{rows}" is not a whole number.')
        counts[site] = int(rows)
    return counts


def _mix(text: str) -> dict[str, float]:
    parts = [part.rpartition(":") for part in text.split(",")]
    try:
        return {name.strip(): float(share) for name, _, share in parts}
    except ValueError:
        raise InputError(f'--mix takes CLASS:SHARE,... such as "dead:0.07", not "{text}".') from None


def show_plan(
    schema: Path, sites: Sequence[str], mixes: Sequence[str], settings: Settings, as_json: bool
) -> None:
    layout, rows = Schema.load(schema).layout(), _row_counts(sites)
    own = [text for text in mixes if any(text.startswith(f"{site}=") for site in rows)]
    class_mix = {site: _mix(text) for text in mixes if text not in own for site in rows}
    class_mix |= {site: _mix(text) for site, text in by_site("--mix", own, rows).items()}
    predicted = plan(layout, rows, class_mix, settings)
    notes = list(filter(None, [expected_traffic(layout, settings, math.comb(len(rows), 2))]))
    if layout.labelled and not layout.label_bounds and not mixes:
        notes.append("The classes were taken to be equally common. If one is rare, give --mix.")
    if as_json:
        show_json(**predicted.model_dump(exclude={"format"}, exclude_none=True), notes=notes)
        return
    cases = {"as planned": predicted, "twice the rows": predicted.with_more_rows}
    if predicted.with_more_rho:
        cases[f"at rho {predicted.with_more_rho.rho:g}"] = predicted.with_more_rho
    say(f"A study at rho {settings.rho:g} of made-up sites that are alike ({count(predicted.runs, 'run')}).")
    lines = [["pairs decided", "", *(f"{case.decided:.0%}" for case in cases.values())]]
    if predicted.sites[0].loss is not None:
        say("For each site: its change in error under the plan, and how often the study finds a likely gain.")
        lines[:0] = (
            [site.name, f"{site.rows:,}", *(_gain(case.sites[at]) for case in cases.values())]
            for at, site in enumerate(predicted.sites)
        )
    show_table(("", "rows", *cases), lines)
    widths = sorted(pair.width for pair in predicted.pairs)
    span = " to ".join(dict.fromkeys(f"{width:.3f}" for width in (widths[0], widths[-1])))
    say(f"The excess's 90% interval will be about {span} wide.")
    if predicted.sites[0].loss is not None:
        say("The columns were taken to predict moderately well: an AUC near 0.75, or an R² of 0.3.")
    for line in (*notes, *(f"Warning: {warning}" for warning in predicted.warnings)):
        say(line)


def _gain(site: PlannedSite) -> str:
    return f"{error_change(site.loss or 0)} (found in {site.chance_of_claim or 0:.0%})"
