"""Read the arguments of `study plan`, and print its prediction."""

from collections.abc import Sequence
from pathlib import Path

from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore.settings import Settings
from kinscore.study.modes import expected_traffic
from kinscore.study.planning import plan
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
    notes = list(filter(None, [expected_traffic(layout, settings, len(predicted.pairs))]))
    if layout.labelled and not mixes:
        notes.append("The classes were taken to be equally common. If one is rare, give --mix.")
    if as_json:
        show_json(**predicted.model_dump(exclude={"format"}, exclude_none=True), notes=notes)
        return
    say(f"The width of the excess's 90% interval at rho {settings.rho:g}, if the two sites are alike:")
    show_table(
        ("a", "b", "width", "from sampling", "from noise"),
        (
            (
                p.a,
                p.b,
                *(f"{x:.3f}" for x in (p.width, p.sampling_width, p.noise_width)),
            )
            for p in predicted.pairs
        ),
    )
    for line in (*notes, *(f"Warning: {warning}" for warning in predicted.warnings)):
        say(line)
