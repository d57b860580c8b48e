"""A label of classes in a draft: what its blanks mean, whether sites code it alike, and its rare classes."""

from collections import Counter
from dataclasses import replace

from kinscore.data import flags
from kinscore.data.draft import inference
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import Seen
from kinscore.data.schema.columns import ClassLabel
from kinscore.data.schema.spelling import in_order, listed, quoted, value_key
from kinscore.errors import InputError


def class_label(seen: Seen, missing: list[str], notes: Notes) -> ClassLabel:
    """`missing` are the keys that mean no class."""
    name, origins = seen[0][1].name, ", ".join(site.origin for site, _ in seen)
    seen = _in_one_coding(with_blanks_read(seen, notes), notes)
    rows = inference.pooled_values(seen)
    if len(rows) == 1 and len(seen) > 1:
        raise InputError(
            f"{origins}: the label {quoted(name)} has one class only, {listed(rows)}. "
            "Name another label, or score features alone with --no-label."
        )
    inference.warn_of_strangers(f"class of {quoted(name)}", seen, notes)
    found = in_order(rows.keys() - set(missing))
    # The counterpart of "no" is "yes" whether or not a row has it.
    usual = {flags.opposite(key) for key in found if rows[key] >= notes.fewest}
    kept = [key for key in found if rows[key] >= notes.fewest or key in usual]
    if notes.fewest > 1 and len(kept) == 1 and (other := flags.opposite(kept[0])):
        kept = in_order([*kept, other])
    if len(kept) < min(len(found), 2):
        raise InputError(
            f"{origins}: the label {quoted(name)} has no two classes of {notes.fewest} rows or more, and a "
            "draft names no rarer one. Draft from more rows, or write the classes into a schema."
        )
    for site, column in seen:
        if rare := [column.spellings[key] for key in found if key not in kept and key in column.values]:
            notes.keep_private(site, name, missing=rare)
            text = f"Rows are left out whose class has fewer than {notes.fewest}. A schema can name it."
            notes.ask(name, text, safe=True, site=site)
    spelt = {key: inference.spelling(key, seen) if rows[key] >= notes.fewest else key for key in kept}
    if notes.fewest == 1 and (slips := [spelt[key] for key in kept if rows[key] < 3]):
        notes.warn(f"The label {quoted(name)} is {listed(slips)} in only a row or two. Is that a slip?")
    for site, column in seen:
        if lacking := [spelt[key] for key in kept if key not in column.values]:
            notes.warn(f"{site.origin} has no row whose label {quoted(name)} is {listed(lacking)}.")
    missing = inference.listed_as_missing(name, seen, missing, notes)
    return ClassLabel(name=name, classes=tuple(spelt.values()), missing=tuple(missing))


def with_blanks_read(seen: Seen, notes: Notes) -> Seen:
    """The profiles with their blanks counted as a class, at each site where they seem to say no."""
    name, pooled, read = seen[0][1].name, inference.pooled_values(seen), []
    for site, column in seen:
        entry = site.mapping.of(name)
        is_stated = "" in entry.missing or "" in entry.values
        blanks = None if is_stated else flags.doubtful_blanks(column.values, column.empty.total())
        if blanks and len(pooled) > 2 and len(column.values) == 1 and not all(flags.sides(pooled)):
            # The site has only one of many classes.
            blanks = blanks._replace(mean_no=False, safe=True)
        no = ""
        if blanks and blanks.mean_no:
            others = [key for key in in_order(pooled) if key not in column.values]
            candidates = flags.sides(column.values)[1] or flags.sides(pooled)[1] or others
            yes = column.values.most_common(1)[0][0]
            no = inference.spelling(candidates[0], seen) if candidates else flags.opposite(yes) or "no"
            no = no.upper() if not candidates and column.spellings[yes].isupper() else no
            notes.keep_private(site, name, values=dict.fromkeys(column.empty, no))
            values = column.values + Counter({value_key(no): column.empty.total()})
            column = replace(column, values=values, spellings={value_key(no): no} | column.spellings)
        elif blanks:
            notes.keep_private(site, name, missing=[""])
        if blanks:
            notes.ask(name, blanks.question(no), safe=blanks.safe, site=site)
        read.append((site, column))
    return read


def _in_one_coding(seen: Seen, notes: Notes) -> Seen:
    """Where sites write a yes and a no in different ways, the profiles in the first one's."""
    name, coded = seen[0][1].name, [column for _, column in seen if flags.is_flag(column.values)]
    if len({frozenset(c.values) for c in coded}) < 2 or any(len(c.values) > 2 for _, c in seen):
        return seen
    text = f"The sites code it in different ways. {by_site(seen, notes.fewest)}"
    if not inference.pooled_values(seen).keys() <= flags.ANSWERS:
        notes.ask(name, f'{text} Translate them into one coding, under "values" in the mappings.')
        return seen
    (yes,), (no,) = flags.sides(coded[0].values)
    notes.ask(name, f"{text} All are read as the first site's yes and no.", safe=True)
    read = []
    for site, column in seen:
        meant = {key: yes if flags.sides([key])[0] else no for key in column.values}
        spellings = {key: coded[0].spellings[key] for key in (yes, no)}
        other = {column.spellings[key]: spellings[to] for key, to in meant.items() if key != to}
        # A mapping translates a cell once, so what leads to one of these codes must lead further.
        further = {word: other[to] for word, to in notes.mapping(site).of(name).values.items() if to in other}
        notes.keep_private(site, name, values=other | further)
        values = Counter({to: column.values[key] for key, to in meant.items()})
        read.append((site, replace(column, values=values, spellings=spellings)))
    return read


def by_site(seen: Seen, fewest: int = 1) -> str:
    """Which site has which codes."""
    sites: dict[str, list[str]] = {}
    for site, column in seen:
        codes = listed(
            column.spellings[key] for key in in_order(column.values) if column.values[key] >= fewest
        )
        sites.setdefault(codes or ("many values" if column.numbers + column.words else "none"), []).append(
            site.origin
        )
    return "; ".join(f"{', '.join(origins)}: {codes}" for codes, origins in sites.items()) + "."
