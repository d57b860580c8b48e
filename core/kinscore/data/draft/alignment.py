"""Which columns and codes of several drafts are the same under other names."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import find, name_key, value_key


@dataclass
class Aligned:
    """One column, by the drafts that have it."""

    names: dict[str, str] = field(default_factory=dict)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)


def aligned_columns(drafts: Mapping[str, Schema]) -> dict[str, Aligned]:
    """Under the name that each has in the first draft with it."""
    columns: dict[str, Aligned] = {}
    spellings: dict[str, list[str]] = {}
    for origin, draft in drafts.items():
        same: dict[str, str] = {}
        taken: set[str] = set()
        for name in draft.columns:
            alike = spellings.get(name_key(name), [])
            if found := [alike[at] for at in find(name, alike) if alike[at] not in taken]:
                same[name] = found[0]
                taken.add(found[0])
        same |= _renamed([name for name in draft.columns if name not in same], [*columns.keys() - taken])
        for name, column in draft.columns.items():
            if name not in same:
                spellings.setdefault(name_key(name), []).append(name)
            each = columns.setdefault(same.get(name, name), Aligned())
            each.names[origin], each.parts[origin] = name, column.model_dump()
    return columns


def _renamed(own: list[str], known: list[str]) -> dict[str, str]:
    if not own or not known:
        return {}
    from kinscore.data.match import names, pairing

    near = pairing.near_pairs(own, sorted(known))
    pairs = names.best_pairs([(pairing.name_similarity(*pair), *pair) for pair in near])
    return {name: other for name, (other, score, rival) in pairs.items() if score >= names.SURE and not rival}


def in_common_terms(what: str, column: Aligned, conflicts: list[str]) -> dict[str, dict[str, Any]]:
    """The parts in the kind and the codes of most drafts, less those whose sites need a mapping.

    Empty if no kind has a majority.
    """
    parts = dict(column.parts)
    kinds = Counter(part["kind"] for part in parts.values())
    # Words for yes and no can be read as a flag, but not the other way round.
    kind = (
        "number"
        if all(map(_is_flag, parts.values())) and "number" in kinds
        else max(kinds, key=kinds.__getitem__)
    )
    first_origin, first = next((origin, part) for origin, part in parts.items() if part["kind"] == kind)
    for origin, part in column.parts.items():
        if origin == first_origin:
            continue
        translated = _translated(part, first)
        if translated is not part:
            conflicts.append(f'{what}: {origin} has other codes. Check the "values" that translate them.')
        parts[origin] = translated
        if translated["kind"] != kind or _units_differ(column.names[origin], column.names[first_origin]):
            del parts[origin]
    if 2 * len(parts) <= len(column.parts) and len(kinds) > 1:
        return {}
    if apart := [origin for origin in column.parts if origin not in parts]:
        conflicts.append(
            f"{what} is of another kind or unit in {', '.join(apart)}. That needs a mapping, which "
            "`kinscore schema map` drafts."
        )
    return parts


def _is_flag(part: dict[str, Any]) -> bool:
    return len(part.get("categories", ())) == 2 or (part.get("low"), part.get("high")) == (0, 1)


def _units_differ(first: str, second: str) -> bool:
    if name_key(first) == name_key(second):
        return False
    from kinscore.data.match.units import split_unit

    return len({split_unit(first)[1], split_unit(second)[1]} - {None}) > 1


def _translated(part: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """The part with those of its codes that surely mean one of the first's as further spellings of them."""
    key = "classes" if "classes" in part else "categories"
    to_flag = first["kind"] == "number" and _is_flag(first) and _is_flag(part)
    targets = ("0", "1") if to_flag else first.get(key, ())
    own, theirs = (set(map(value_key, codes)) for codes in (part.get(key, ()), targets))
    strange = [code for code in part.get(key, ()) if value_key(code) not in theirs]
    free = [code for code in targets if value_key(code) not in own]
    if not strange or not free:
        return part
    from kinscore.data.match.categories import translate

    found, doubted = translate(strange, free, () if len(own) == len(theirs) == 2 else None)
    # Among many categories, two that look alike may well be two. So all must find their match.
    if doubted or len(found) < min(len(strange), len(free)) or (to_flag and len(found) < len(own)):
        return part
    values = found | {word: found.get(code, code) for word, code in part["values"].items()}
    if to_flag:
        numbers = {word: float(code) for word, code in values.items()}
        return first | {"values": numbers, "optional": part["optional"], "missing": part["missing"]}
    return part | {key: [found.get(code, code) for code in part[key]], "values": values}
