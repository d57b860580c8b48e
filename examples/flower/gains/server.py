"""Fit a ridge model for each set of sites that a study recommends, and set its gain beside the forecast."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp
from numpy.typing import NDArray

PENALTIES = np.geomspace(0.1, 10_000, 11)
PATIENCE_SECONDS = 300
app = ServerApp()

Floats = NDArray[np.float64]
Choice = tuple[tuple[str, ...], str]
"""Partners, and whether they share one "model" or only its "slopes"."""


def advice(result: dict[str, Any]) -> Iterator[tuple[str, Choice, float]]:
    """A member, a choice and its forecast loss: for the plan, then for each member's own best set."""
    for group in result.get("coalitions", ()):
        for member, loss in zip(group["members"], group["losses"], strict=True):
            yield member, (tuple(sorted(set(group["members"]) - {member})), group["sharing"]), loss
    for site in result["sites"]:
        forecast = site.get("forecast", {"options": ()})
        for option in forecast["options"]:
            if set(option["partners"]) == set(forecast["recommended"]):
                yield site["name"], (tuple(sorted(option["partners"])), "model"), option["loss"]


def ridge(scatter: Floats, width: int) -> Floats:
    """From the scatter of (1, features, targets). Generalised cross-validation picks the penalty."""
    xx, xy, yy, rows = (
        scatter[:width, :width],
        scatter[:width, width:],
        scatter[width:, width:],
        scatter[0, 0],
    )
    inverses = np.linalg.inv(xx + np.multiply.outer(PENALTIES, np.diag(np.arange(width) > 0)))
    models = inverses @ xy
    errors = np.trace(yy) + (models * (xx @ models - 2 * xy)).sum(axis=(1, 2))
    freedom = np.maximum(rows - (inverses * xx).sum(axis=(1, 2)), 1)
    best: Floats = models[np.argmin(errors / freedom**2)]
    return best


def pooled(scatters: Mapping[str, Floats], member: str, partners: tuple[str, ...], sharing: str) -> Floats:
    """For each fold. A partner that shares only slopes is centred, so that it has no say in the intercept."""
    total = scatters[member].copy()
    for each in (scatters[name] for name in partners):
        total += each - (sharing == "slopes") * each[:, :, :1] * each[:, :1] / each[:, :1, :1]
    return total


def ask(grid: Grid, kind: str, contents: Mapping[int, RecordDict]) -> dict[int, RecordDict]:
    messages = [Message(content, node, kind) for node, content in contents.items()]
    replies = list(grid.send_and_receive(messages, timeout=PATIENCE_SECONDS))
    if failures := [reply.error.reason for reply in replies if reply.has_error()]:
        raise RuntimeError(f"A site failed: {failures[0]}")
    if len(replies) < len(messages):
        raise RuntimeError(f"Only {len(replies)} of {len(messages)} sites answered.")
    return {reply.metadata.src_node_id: reply.content for reply in replies}


def gather(grid: Grid, names: set[str]) -> dict[str, tuple[int, RecordDict]]:
    """Each site's node and its sums, once all of `names` have connected."""
    sites: dict[str, tuple[int, RecordDict]] = {}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while absent := sorted(names - sites.keys()):
        if time.monotonic() > deadline:
            raise RuntimeError(f"No node has the export of {', '.join(absent)}.")
        time.sleep(1)
        new = set(grid.get_node_ids()) - {node for node, _ in sites.values()}
        for node, reply in ask(grid, "train", {node: RecordDict() for node in new}).items():
            sites[str(reply.config_records["site"]["name"])] = node, reply
    return sites


def real_losses(grid: Grid, study: str, wanted: list[tuple[str, Choice]]) -> list[float]:
    """For each member and its partners, the log of its error with them over its error alone."""
    sites = gather(grid, {name for member, (partners, _) in wanted for name in (member, *partners)})
    about = {name: reply.config_records["site"] for name, (_, reply) in sites.items()}
    if strays := [name for name in about if about[name]["study"] != study]:
        raise RuntimeError(f"The exports of {', '.join(strays)} are not in the scale of study {study}.")
    scatters = {name: reply.array_records["sums"]["scatters"].numpy() for name, (_, reply) in sites.items()}
    sets = {
        member: [((), "model"), *(them for other, them in wanted if other == member)] for member, _ in wanted
    }
    contents = {}
    for member, options in sets.items():
        sums = (pooled(scatters, member, *choice) for choice in options)
        models = np.array([[ridge(fold, about[member]["width"]) for fold in each] for each in sums])
        contents[sites[member][0]] = RecordDict({"models": ArrayRecord({"coefficients": Array(models)})})
    replies = ask(grid, "evaluate", contents)
    errors = {member: replies[sites[member][0]].array_records["sums"]["errors"].numpy() for member in sets}
    return [math.log(errors[member][sets[member].index(them)] / errors[member][0]) for member, them in wanted]


@app.main()
def main(grid: Grid, context: Context) -> None:
    result = json.loads(Path(str(context.run_config["result"])).read_text(encoding="utf-8"))
    forecasts = dict(sorted(((member, choice), loss) for member, choice, loss in advice(result)))
    lines = ["The study recommends no partners to anyone."]
    if forecasts:
        lines = [
            "| member | trains with | sharing | change in error: forecast | real |",
            "|---|---|---|---|---|",
        ]
        reals = real_losses(grid, result["study"], list(forecasts))
        for ((member, (partners, sharing)), loss), real in zip(forecasts.items(), reals, strict=True):
            changes = f"{math.expm1(loss):+.1%} | {math.expm1(real):+.1%}"
            lines.append(f"| {member} | {', '.join(partners)} | {sharing} | {changes} |")
    Path(str(context.run_config["table"])).write_text("\n".join([*lines, ""]), encoding="utf-8")
