"""Drafting for images and very wide tables: their size, their range, and a default embedding."""

import math
from collections.abc import Mapping, Sequence

from kinscore.data.draft.bounds import loose
from kinscore.data.draft.notes import Notes
from kinscore.data.draft.profiles import GalleryProfile, Profile, Seen
from kinscore.data.embed.embedding import WIDE
from kinscore.data.schema.columns import Column, Embedding, Images, NumberColumn
from kinscore.errors import InputError

_LONGEST_SIDE = {2: 64, 3: 32}
"""For a projection. Finer detail would only add variance."""
_UNLIKE_RANGES = 20

Moments = Sequence[tuple[float, float]]
"""The mean and the deviation of each input, on a scale from 0 to 1."""


def images_part(galleries: Mapping[str, GalleryProfile], as_given: bool, notes: Notes) -> Images:
    if len({len(gallery.size) for gallery in galleries.values()}) > 1:
        sizes = "; ".join(f"{origin}: {_shown(gallery.size)}" for origin, gallery in galleries.items())
        raise InputError(f"Images and volumes cannot be scored together ({sizes}).")
    found = list(galleries.values())
    size = tuple(max(sides) for sides in zip(*(gallery.size for gallery in found), strict=True))
    shrink = 1 if as_given else min(1, _LONGEST_SIDE[len(size)] / max(size))
    size = tuple(max(1, round(side * shrink)) for side in size)
    if any(gallery.size != size for gallery in found):
        notes.warn(f"Images are resampled to {_shown(size)}.")
    ends = [gallery.common if notes.fewest > 1 else (gallery.least, gallery.most) for gallery in found]
    least, most = min(low for low, _ in ends), max(high for _, high in ends)
    if all(gallery.is_bytes for gallery in found) and most > 1:
        low, high = 0.0, 255.0
    else:
        low, high = (0, 1) if least >= 0 and 0.5 < most <= 1 else loose(least, most, whole=False)
    spans = {origin: gallery.most - gallery.least for origin, gallery in galleries.items()}
    if max(spans.values()) > _UNLIKE_RANGES * min(spans.values()):
        ranges = "; ".join(f"{origin}: {each.least:g} to {each.most:g}" for origin, each in galleries.items())
        notes.warn(
            'Intensities are on unlike scales. If that is only how they were saved, set "scale" under '
            "[columns.image] in a mapping.",
            f"They are: {ranges}." * (notes.fewest == 1),
        )
    values = {"size": size, "channels": max(gallery.channels for gallery in found), "low": low, "high": high}
    return Images.checked(values, ", ".join(galleries))


def _shown(size: Sequence[int]) -> str:
    return " x ".join(map(str, size))


def image_moments(images: Images, galleries: Mapping[str, GalleryProfile]) -> list[Moments]:
    span = images.high - images.low
    return [[((each.mean - images.low) / span, each.deviation / span)] for each in galleries.values()]


def column_moments(
    columns: Mapping[str, Column], seen: Mapping[str, Seen], profiles: Sequence[Profile]
) -> list[Moments]:
    moments: dict[int, list[tuple[float, float]]] = {id(site): [] for site in profiles}
    for name, column in columns.items():
        for site, found in seen[name]:
            if isinstance(column, NumberColumn) and found.spread:
                span = column.high - column.low
                moments[id(site)].append(
                    ((found.spread.mean - column.low) / span, found.spread.deviation / span)
                )
            else:
                count = len(column.features(name))
                moments[id(site)] += [(1 / count, math.sqrt(count - 1) / count)] * count
    return list(moments.values())


def projection(width: int, sites: Sequence[Moments], notes: Notes) -> Embedding | None:
    """The default embedding of wide rows. An output's deviation is that of the inputs about the centre."""
    if width < WIDE:
        return None
    means = [mean for site in sites for mean, _ in site]
    centre = min(max(round(sum(means) / len(means), 2), 0), 1)
    variance = max(
        sum((mean - centre) ** 2 + deviation**2 for mean, deviation in site) / len(site) for site in sites
    )
    embedding = Embedding(
        kind="projection", centre=centre, bound=min(max(float(f"{4 * math.sqrt(variance):.2g}"), 0.01), 4)
    )
    notes.warn(
        f"Rows have {width:,} values, so a seeded random projection takes them to {embedding.dimensions}. "
        "`kinscore embed` offers learned encoders."
    )
    return embedding
