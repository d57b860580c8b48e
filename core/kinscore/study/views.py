"""The version of a result that one site may see."""

import re
from collections.abc import Sequence

from kinscore.decision.groups import rank_partners
from kinscore.errors import InputError
from kinscore.report.text import listing, plain
from kinscore.result import Result, SiteResult


def for_site(result: Result, name: str) -> Result:
    """Keep what follows from this site's own pairs and from what is public, and nothing else.

    Groups, outliers and other sites' partners are drawn from pairs that it is not in. Records are built
    field by field, so a field that is added later stays out until somebody decides that it may be seen.
    """
    names = [site.name for site in result.sites]
    if name not in names:
        raise InputError(plain(f'No site of this study is named "{name}". Choose from {listing(names, 20)}.'))
    pairs = {pair.b if pair.a == name else pair.a: pair for pair in result.pairs if name in (pair.a, pair.b)}
    missing = tuple(pair for pair in result.missing or () if name in (pair.a, pair.b))
    peers = {*pairs, *(peer for pair in missing for peer in (pair.a, pair.b))}
    return Result(
        mode=result.mode,
        method=result.method,
        as_given=result.as_given,
        study=result.study,
        synthetic=result.synthetic,
        member=name,
        classes=result.classes,
        sites=tuple(
            site.model_copy(update={"partners": rank_partners(pairs)}) if site.name == name else _public(site)
            for site in result.sites
            if site.name == name or site.name in peers
        ),
        pairs=tuple(pairs.values()),
        missing=missing or None,
        warnings=_own_warnings(result.warnings, name, names),
    )


def _public(site: SiteResult) -> SiteResult:
    return SiteResult(
        name=site.name,
        rows=site.rows,
        sample_rows=site.sample_rows,
        rho=site.rho,
        epsilon=site.epsilon,
        delta=site.delta,
        snapshot=site.snapshot,
    )


def _own_warnings(warnings: Sequence[str], name: str, names: Sequence[str]) -> tuple[str, ...]:
    """Those about this site, and those about the whole study, such as too much noise in the frame."""
    # Longest first, so that "St Mary North" is not read as "St Mary".
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    mention = re.compile(rf"(?<!\w)(?:{choices})(?!\w)")

    def may_see(warning: str) -> bool:
        if named := set(mention.findall(warning)):
            return named == {name}
        # A count of pairs names no site, and still tells of the others' results.
        return re.search(r"\b(pair|group|outlier|verdict)s?\b", warning, re.IGNORECASE) is None

    return tuple(filter(may_see, warnings))
