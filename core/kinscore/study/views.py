"""Who may see which field of a result. A field that no list names is shown to nobody."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeVar

from kinscore.advice.groups import rank_partners
from kinscore.errors import InputError
from kinscore.result import Option, PairResult, Record, Result, SiteResult
from kinscore.text import listing, plain

_Record = TypeVar("_Record", bound=Record)


@dataclass(frozen=True)
class Fields:
    """The fields of one kind of record, as names between spaces."""

    everyone: str = ""
    concerned: str = ""
    """The operator, and the sites that the record is about."""
    with_consent: str = ""
    """The same, where the policy of each of those sites shows its class mix."""


FIELDS: dict[type[Record], Fields] = {
    Result: Fields(
        everyone="format mode sample method as_given study member synthetic label classes "
        "methods sites pairs missing",
        # These are drawn from pairs that a member is not in. It gets the warnings that concern it.
        concerned="groups coalitions outliers warnings warning_details",
    ),
    SiteResult: Fields(
        everyone="name rows sample_rows rho epsilon delta snapshot",
        concerned="absent histograms partners place forecast model shared_model comparison",
        with_consent="class_mix",
    ),
    Option: Fields(
        concerned="partners loss loss_interval chance_of_gain flexible_loss flexible_loss_interval "
        "auc_gain auc_gain_interval added_loss",
        # What an intercept for each site would mend shows how far apart the sites' outcome rates lie.
        with_consent="personalised_loss personalised_loss_interval mismatch",
    ),
    PairResult: Fields(
        concerned="a b score band marginal_error floor excess excess_interval label_conflict swapped_classes "
        "pooling_loss pooling_loss_interval verdict advice class_distances columns previous_score "
        "previous_verdict",
        # The labels' share of the score, with the class distances, gives the two class mixes away.
        with_consent="feature_share label_share",
    ),
}


def view_for(result: Result, member: str | None = None, *, withholding: Collection[str] = ()) -> Result:
    """The result as the operator may see it, or as the site `member` may.

    `withholding` names the sites whose policy does not show their class mix.
    """
    names = [site.name for site in result.sites]
    if member is not None and member not in names:
        raise InputError(
            plain(f'No site of this study is named "{member}". Choose from {listing(names, 20)}.')
        )

    def concerns(*about: str) -> bool:
        return member is None or member in about

    def kept(record: _Record, *about: str) -> _Record:
        fields = FIELDS[type(record)]
        allowed = fields.everyone.split()
        if concerns(*about):
            allowed += fields.concerned.split()
            if not any(name in withholding for name in about):
                allowed += fields.with_consent.split()
        return type(record)(**{name: getattr(record, name) for name in allowed})

    def kept_site(site: SiteResult) -> SiteResult:
        site = kept(site, site.name)
        if site.forecast is None or not withholding:
            return site
        options = tuple(kept(option, site.name, *option.partners) for option in site.forecast.options)
        return site.replace(forecast=site.forecast.replace(options=options))

    pairs = tuple(kept(pair, pair.a, pair.b) for pair in result.pairs if concerns(pair.a, pair.b))
    sites = tuple(map(kept_site, result.sites))
    if member is None:
        return kept(result).replace(sites=sites, pairs=pairs)

    peers = {pair.b if pair.a == member else pair.a: pair for pair in pairs}
    missing = tuple(pair for pair in result.missing or () if concerns(pair.a, pair.b))
    met = {member, *peers, *(name for pair in missing for name in (pair.a, pair.b))}
    sites = tuple(
        site.replace(partners=rank_partners(peers)) if site.name == member else site
        for site in sites
        if site.name in met
    )
    warnings = [
        part for each in result.warning_details or () for part in each.singly if set(part.sites) <= {member}
    ]
    own = kept(result).replace(member=member, sites=sites, pairs=pairs, missing=missing or None)
    return own.warned(after=warnings)
