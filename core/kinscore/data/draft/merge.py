"""One schema from the sites' reviewed drafts. No one needs to see another's data."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kinscore.data.schema import Schema
from kinscore.data.schema.columns import Embedding
from kinscore.data.schema.documents import Part
from kinscore.data.schema.spelling import find, in_order, listed, name_key, quoted, value_key
from kinscore.errors import InputError

Parts: TypeAlias = Mapping[str, dict[str, Any]]
"""One part of the schema, as each draft has it."""

_UNLIKE_RANGES = 10


def merge(drafts: Mapping[str, Schema]) -> tuple[Schema, list[str]]:
    """The schema that admits what any draft admits, and the conflicts that people must look at.

    Raises `InputError` where the drafts describe different studies.
    """
    conflicts: list[str] = []
    merged: dict[str, Any] = {"columns": _columns(drafts, conflicts)}
    if labels := _parts(drafts, "label"):
        _same(labels, "name", "the label's name", name_key)
        _same(labels, "kind", "the kind of label")
        _same(labels, "edges", "the label's edges")
        is_timed = "time" in next(iter(labels.values()))
        merged["label"] = (
            _event_label(labels, conflicts) if is_timed else _joined("The label", labels, conflicts)
        )
    if images := _parts(drafts, "images"):
        _same(images, "size", "images or volumes", len)
        merged["images"] = _joined("The images", images, conflicts)
    merged["embedding"] = _embedding(drafts, conflicts)
    for key, what in (
        ("identifier", "the identifier"),
        ("order", "the order of columns in a file without a header"),
    ):
        stated = {origin: value for origin, draft in drafts.items() if (value := getattr(draft, key))}
        spellings = {
            tuple(map(name_key, [value] if key == "identifier" else value)) for value in stated.values()
        }
        if len(spellings) > 1:
            conflicts.append(
                f"{', '.join(stated)} differ in {what}. The first is kept; others need a mapping."
            )
        if stated:
            merged[key] = next(iter(stated.values()))
    if not merged["columns"] and not images:
        raise InputError("\n".join(["The drafts have no column in common.", *conflicts[:10]]))
    schema = Schema.checked(merged, "The merged schema")
    schema.layout()
    return schema, conflicts


def _event_label(labels: Parts, conflicts: list[str]) -> dict[str, Any]:
    """In the first draft's two codes, of which the others' become further spellings."""
    times = {origin: label["time"] for origin, label in labels.items()}
    _same(times, "name", "the label's time", name_key)
    _same(labels, "horizon", "the horizon")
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


def _columns(drafts: Mapping[str, Schema], conflicts: list[str]) -> dict[str, dict[str, Any]]:
    matched: dict[str, dict[str, dict[str, Any]]] = {}
    spellings: dict[str, list[str]] = {}
    for origin, draft in drafts.items():
        for name, column in draft.columns.items():
            alike = spellings.setdefault(name_key(name), [])
            found = [alike[at] for at in find(name, alike) if origin not in matched[alike[at]]]
            if not found:
                alike.append(name)
            matched.setdefault(found[0] if found else name, {})[origin] = column.model_dump()
    columns = {}
    for name, parts in matched.items():
        what = f"Column {quoted(name)}"
        if lacking := [origin for origin in drafts if origin not in parts]:
            conflicts.append(
                f"{what} is not in {', '.join(lacking)}, so it is left out. "
                "If it has another name there, rename it."
            )
        elif len({part["kind"] for part in parts.values()}) > 1:
            conflicts.append(f"{what} is of different kinds ({_by_draft(parts, 'kind')}), so it is left out.")
        else:
            columns[name] = _joined(what, parts, conflicts)
    return columns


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
    spelt = {value_key(name): name for name in sorted(name for names in lists for name in names)}
    shared = all(list(map(value_key, names)) == list(map(value_key, lists[0])) for names in lists)
    return [spelt[key] for key in (map(value_key, lists[0]) if shared else in_order(spelt))]


def _translations(what: str, parts: Parts, conflicts: list[str]) -> dict[str, Any]:
    first: dict[str, tuple[str, Any]] = {}
    for origin, part in parts.items():
        for word, meaning in part["values"].items():
            kept = first.setdefault(value_key(word), (word, meaning))[1]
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
