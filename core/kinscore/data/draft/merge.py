"""One schema from the sites' reviewed drafts. No one needs to see another's data."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kinscore.data.draft.alignment import Aligned, aligned_columns, in_common_terms
from kinscore.data.draft.codes import kept_apart
from kinscore.data.pace import SUSPECT
from kinscore.data.parse.durations import time_unit
from kinscore.data.questions import by_entry, from_checks
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import Embedding, label_rules
from kinscore.data.schema.documents import Part
from kinscore.data.schema.scale_ends import Ends, in_words, matched
from kinscore.data.schema.spelling import code_key, in_order, listed, name_key, quoted, value_key
from kinscore.errors import InputError

Parts: TypeAlias = Mapping[str, dict[str, Any]]
"""One part of the schema, as each draft has it."""

_UNLIKE_RANGES = 10


class _Aliases:
    """The drafts' other names, by the name in the first."""

    def __init__(self, conflicts: list[str]) -> None:
        self.found: dict[str, list[str]] = {}
        self._conflicts = conflicts

    def add(self, what: str, names: Mapping[str, str], advice: str, name: str | None = None) -> None:
        name = name or next(iter(names.values()))
        if others := {origin: own for origin, own in names.items() if name_key(own) != name_key(name)}:
            self.found[name] = list(dict.fromkeys(others.values()))
            where = ", ".join(f"{quoted(own)} in {origin}" for origin, own in others.items())
            self._conflicts.append(f"{what} is taken to be {where}. {advice}")


def merge(drafts: Mapping[str, Schema]) -> tuple[Schema, list[str]]:
    """The schema that admits what any draft admits, and the conflicts that people must look at.

    Raises `InputError` where the drafts describe different studies.
    """
    conflicts: list[str] = []
    aliases = _Aliases(conflicts)
    merged = _columns(drafts, aliases, conflicts)
    if labels := _parts(drafts, "label"):
        merged["label"] = _label("The label", labels, aliases, conflicts)
    merged["outcomes"] = _outcomes(drafts, merged, aliases, conflicts)
    merged |= _cohort(drafts, merged["columns"])
    if images := _parts(drafts, "images"):
        _same(images, "size", "images or volumes", len)
        merged["images"] = _joined("The images", images, conflicts)
    merged["embedding"] = _embedding(drafts, conflicts)
    for key, what in (
        ("identifier", "the identifier"),
        ("keep", "which of a person's rows is kept"),
        ("dated_by", "the column that orders a person's rows"),
        ("order", "the order of columns in a file without a header"),
    ):
        stated = {origin: value for origin, draft in drafts.items() if (value := getattr(draft, key))}
        if key == "keep":
            stated = {origin: value for origin, value in stated.items() if drafts[origin].identifier}
        spellings = {tuple(map(name_key, value if key == "order" else [value])) for value in stated.values()}
        if len(spellings) > 1:
            conflicts.append(
                f"{', '.join(stated)} differ in {what}. The first is kept; others need a mapping."
            )
        if stated:
            merged[key] = next(iter(stated.values()))
    if not merged["columns"] and not images:
        raise InputError("\n".join(["The drafts have no column in common.", *conflicts[:10]]))
    kept = {*merged["columns"], merged.get("label", {}).get("name"), merged.get("identifier")}
    kept |= {outcome["name"] for outcome in merged["outcomes"]}
    for draft in drafts.values():
        for name in filter(kept.__contains__, draft.aliases):
            aliases.found[name] = list(dict.fromkeys([*aliases.found.get(name, ()), *draft.aliases[name]]))
    merged["aliases"] = aliases.found
    merged["scale_ends"] = _scale_ends(drafts, conflicts)
    schema = Schema.checked(
        merged | {"draft": any(draft.draft for draft in drafts.values())}, "The merged schema"
    )
    schema.layout()
    checks = (each for draft in drafts.values() for each in from_checks(draft.checks))
    return schema.asking(by_entry(checks)), conflicts


def _label(what: str, labels: Parts, aliases: _Aliases, conflicts: list[str]) -> dict[str, Any]:
    names = {origin: label["name"] for origin, label in labels.items()}
    aliases.add(what, names, "Check that it means the same, and not the opposite.")
    _same(labels, "kind", f"the kind of {what.lower().removeprefix('the ')}")
    _same(labels, "edges", f"the edges of {what.lower()}")
    if "time" not in next(iter(labels.values())):
        return _joined(
            what,
            in_common_terms(what, Aligned(dict.fromkeys(labels, ""), dict(labels)), conflicts),
            conflicts,
        )
    times = {origin: label["time"]["name"] for origin, label in labels.items()}
    aliases.add(f"{what}'s time", times, "Check that it has the same unit.")
    return _event_label(labels, conflicts)


def _outcomes(
    drafts: Mapping[str, Schema], merged: dict[str, Any], aliases: _Aliases, conflicts: list[str]
) -> list[dict[str, Any]]:
    """Those of any draft. What one site takes for an outcome is taken out of the merged columns."""
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for origin, draft in drafts.items():
        for outcome in draft.outcomes:
            found.setdefault(name_key(outcome.name), {})[origin] = outcome.model_dump()
            read = set(map(name_key, label_rules(outcome)))
            for name in [name for name in merged["columns"] if name_key(name) in read]:
                conflicts.append(f"Column {quoted(name)} is an outcome in {origin}, so it is no feature.")
                del merged["columns"][name]
                aliases.found.pop(name, None)
    merged["may_be_absent"] = [name for name in merged["may_be_absent"] if name in merged["columns"]]
    found.pop(name_key(merged.get("label", {}).get("name", "")), None)
    return [
        _label(f"The outcome {quoted(next(iter(parts.values()))['name'])}", parts, aliases, conflicts)
        for parts in found.values()
    ]


def _cohort(drafts: Mapping[str, Schema], columns: Mapping[str, Any]) -> dict[str, Any]:
    stated = {origin: {"cohort": draft.cohort_in_words} for origin, draft in drafts.items() if draft.cohort}
    _same(stated, "cohort", "the cohort")
    first = next((draft for draft in drafts.values() if draft.cohort), None)
    if first is None:
        return {}
    described = first.columns | first.cohort_columns
    only = {name: described[name] for name in first.cohort if name in described and name not in columns}
    return {"cohort": first.cohort, "cohort_columns": only}


def _event_label(labels: Parts, conflicts: list[str]) -> dict[str, Any]:
    """In the first draft's two codes, of which the others' become further spellings."""
    times = {origin: label["time"] for origin, label in labels.items()}
    _same(labels, "horizon", "the horizon")
    units = {origin: time for origin, time in times.items() if time["unit"]}
    _same(units, "unit", "the time's unit", lambda unit: time_unit(unit) or unit)
    medians = [time["median"] for time in times.values() if time["median"]]
    if medians and max(medians) > SUSPECT * min(medians):
        conflicts.append(
            f"The usual times are very unlike ({_by_draft(times, 'median')}). Check their units."
        )
    first, sides = next(iter(labels.values())), ("event", "censored")
    respelt = {}
    for origin, label in labels.items():
        codes = {value_key(label[side]): first[side] for side in sides}
        values = {word: codes[value_key(code)] for word, code in label["values"].items()}
        respelt[origin] = label | {"values": {label[side]: first[side] for side in sides} | values}
    joined = _joined("The label", respelt, clashes := list[str]())
    if clashes:
        raise InputError("\n".join(["The drafts differ in which code is the event.", *clashes]))
    joined["values"] = {word: code for word, code in joined["values"].items() if word != code}
    return joined | {"time": _joined("The label's time", times, conflicts)}


def _parts(drafts: Mapping[str, Schema], key: str) -> Parts:
    parts: dict[str, Part | None] = {origin: getattr(draft, key) for origin, draft in drafts.items()}
    present = {origin: part.model_dump() for origin, part in parts.items() if part}
    if present and len(present) < len(parts):
        lacking = ", ".join(origin for origin in parts if origin not in present)
        raise InputError(f"{next(iter(present))} has [{key}], but not {lacking}. Draft them alike.")
    return present


def _by_draft(parts: Parts, *keys: str) -> str:
    return "; ".join(
        f"{origin}: {' to '.join(str(part.get(key)) for key in keys)}" for origin, part in parts.items()
    )


def _same(parts: Parts, key: str, what: str, meaning: Any = lambda value: value) -> None:
    if len({meaning(part.get(key)) for part in parts.values()}) > 1:
        raise InputError(
            f"The drafts differ in {what} ({_by_draft(parts, key)}). Agree on one, and edit the others."
        )


def _scale_ends(drafts: Mapping[str, Schema], conflicts: list[str]) -> dict[str, Ends]:
    kept: dict[str, Ends] = {}
    for origin, draft in drafts.items():
        for name, ends in draft.scale_ends.items():
            if matched(ends, kept.setdefault(name, ends)) != list(ends):
                conflicts.append(
                    f"Column {quoted(name)} has the labels {in_words(ends)} in {origin}. "
                    f"{in_words(kept[name])} are kept. Where a scale runs otherwise, the site sets "
                    '"scale" and "offset" in its mapping.'
                )
    return kept


def _columns(drafts: Mapping[str, Schema], aliases: _Aliases, conflicts: list[str]) -> dict[str, Any]:
    columns = {}
    absent = [name for draft in drafts.values() for name in draft.may_be_absent]
    for name, column in aligned_columns(drafts).items():
        what = f"Column {quoted(name)}"
        lacking = ", ".join(origin for origin in drafts if origin not in column.parts)
        if 2 * len(column.parts) <= len(drafts):
            conflicts.append(
                f"{what} is not in {lacking}, so it is left out. If it has another name there, rename it."
            )
        elif parts := in_common_terms(what, column, conflicts):
            columns[name] = _joined(what, parts, conflicts)
            aliases.add(what, {origin: column.names[origin] for origin in parts}, "Check that.", name)
            if lacking:
                conflicts.append(
                    f"{what} is not in {lacking}, so it is absent there. If it has another name there, "
                    "say so in the site's mapping."
                )
                columns[name]["optional"] = True
                absent.append(name)
        else:
            kinds = _by_draft(column.parts, "kind")
            conflicts.append(f"{what} is of different kinds ({kinds}), so it is left out.")
    return {"columns": columns, "may_be_absent": [name for name in columns if name in absent]}


def _joined(what: str, parts: Parts, conflicts: list[str]) -> dict[str, Any]:
    joined = dict(next(iter(parts.values())))
    for key in joined:
        values = [part[key] for part in parts.values() if part[key] is not None]
        if key in ("low", "high", "optional", "other", "bins", "channels", "size", "unit") and values:
            joined[key] = min(values) if key == "low" else max(values)
        elif key in ("categories", "classes", "missing"):
            joined[key] = _union(values)
        elif key == "values":
            joined[key] = _translations(what, parts, conflicts)
    for key in ("unit", "size", "channels", "bins"):
        if len({part.get(key) for part in parts.values()}) > 1:
            conflicts.append(
                f"{what}: the drafts differ in {key} ({_by_draft(parts, key)}). {joined[key]} is kept."
            )
    if all(part.get("low") is not None and part.get("high") is not None for part in parts.values()):
        lows, highs = ([part[key] for part in parts.values()] for key in ("low", "high"))
        spans = [high - low for low, high in zip(lows, highs, strict=True)]
        if max(lows) > min(highs) or max(spans) > _UNLIKE_RANGES * min(spans):
            conflicts.append(
                f"{what} has very unlike bounds ({_by_draft(parts, 'low', 'high')}). Check the units."
            )
    for key in {"categories", "classes"} & joined.keys():
        own = {origin: set(map(value_key, part[key])) for origin, part in parts.items()}
        for origin, keys in own.items():
            others = set().union(*(theirs for other, theirs in own.items() if other != origin))
            if others and not keys & others:
                conflicts.append(
                    f"{what}: only {origin} has {listed(parts[origin][key])}. It may need a mapping."
                )
            elif key == "classes" and (
                lacking := [name for name in joined[key] if value_key(name) not in keys]
            ):
                conflicts.append(f"{what}: {origin} lacks the class {listed(lacking)}.")
    return joined


def _union(lists: Sequence[Sequence[str]]) -> list[str]:
    """A list that all drafts share keeps its order."""
    apart = kept_apart([set(map(code_key, names)) for names in lists])

    def key(name: str) -> str:
        return code_key(name) if code_key(name) in apart else value_key(name)

    spelt = {key(name): name for name in sorted(name for names in lists for name in names)}
    shared = all(list(map(key, names)) == list(map(key, lists[0])) for names in lists)
    return [spelt[each] for each in (map(key, lists[0]) if shared else in_order(spelt))]


def _translations(what: str, parts: Parts, conflicts: list[str]) -> dict[str, Any]:
    first: dict[str, tuple[str, Any]] = {}
    for origin, part in parts.items():
        for word, meaning in part["values"].items():
            kept = first.setdefault(code_key(word), (word, meaning))[1]
            if value_key(str(kept)) != value_key(str(meaning)):
                conflicts.append(
                    f"{what}: {origin} reads {quoted(word)} as {meaning}, not as {kept}. It needs a mapping."
                )
    return dict(first.values())


def _embedding(drafts: Mapping[str, Schema], conflicts: list[str]) -> Embedding | None:
    embeddings = {origin: draft.embedding for origin, draft in drafts.items() if draft.embedding}
    if not embeddings:
        return None
    parts = {origin: embedding.model_dump() for origin, embedding in embeddings.items()}
    for key in ("kind", "digest", "model", "dimensions", "seed"):
        _same(parts, key, f"the embedding's {key}")
    if len(parts) < len(drafts):
        conflicts.append(f"Only {', '.join(parts)} embed. The merged schema does, so every site will.")
    first = next(iter(embeddings.values()))
    if all(embedding == first for embedding in embeddings.values()):
        return first
    centre = round(sum(embedding.centre for embedding in embeddings.values()) / len(embeddings), 2)
    # An input that is off centre by d moves an output by about d, and the bound allows four deviations.
    bound = max((each.reach**2 + (4 * (each.centre - centre)) ** 2) ** 0.5 for each in embeddings.values())
    return first.model_copy(update={"centre": centre, "bound": float(f"{bound:.2g}")})
