"""A site's profile: its column moments and its forecast release, for its peers.

It is sealed once, to a key that the study's sites share, and comes to each peer with the result.
"""

import logging

import numpy as np

from kinscore.arrays import Arrays, expect, nest, unnest
from kinscore.errors import ProtocolError, RefusedError
from kinscore.estimate.regression import Regression
from kinscore.score.columns import column_view
from kinscore.study import disclosures
from kinscore.study.steps import FRAME_ROUNDS, ColumnRelease
from kinscore_site.spending.ledger import Received
from kinscore_site.study.correspondence import Correspondence, Leaving, Reader
from kinscore_site.study.releases import COLUMNS, SUMMARY, Releases
from kinscore_wire.codec import COLUMN_VIEW, pack, unpack
from kinscore_wire.letters.keys import StudyKey
from kinscore_wire.link.sealing import seal_columns
from kinscore_wire.v1.letters_pb2 import Letter, Request

_log = logging.getLogger(__name__)
_GROUP = "the study's sites"
_PADDED_TO = 4096


def shows_columns(releases: Releases) -> bool:
    try:
        releases.site.peers.check_key(releases.terms.operator, "operator")
    except RefusedError:
        return False
    return releases.site.config.policy.show_columns


def write(releases: Releases, post: Correspondence, request: Request, group: StudyKey) -> Letter:
    digest = request.frame_digest
    parts: dict[str, Arrays] = {"columns": unpack(releases.stored(COLUMNS, digest))}
    entries = [disclosures.COLUMN_MOMENTS]
    if forecast := releases.forecast_arrays(digest):
        parts["forecast"] = forecast
        entries.append(disclosures.FORECAST)
    content = pack(nest(parts) | {"show": np.array([shows_columns(releases)], np.uint8)})
    return post.write(
        "profile", f"{request.tenure} {digest}", content, Reader(_GROUP, group.public), *entries
    )


def keep(
    releases: Releases, post: Correspondence, step: Request.Deliver, pairs: dict[str, tuple[str, str]]
) -> dict[str, bytes]:
    """Keep each peer's forecast release, and the pair's column view. Returns the operator's copies, by peer.

    `pairs` gives each peer's pair in the result's order. A bad profile must not keep the result away.
    """
    site, terms, layout = post.site, post.terms, releases.layout
    digest = site.ledger.frame_of(terms.study, SUMMARY) or ""
    frame = releases.frame(FRAME_ROUNDS, digest)
    own = ColumnRelease.from_arrays(unpack(releases.stored(COLUMNS, digest)), layout)
    wanted = set(step.views) if shows_columns(releases) else set()
    groups, kept, views = {}, dict[tuple[Received, str], bytes](), {}
    for peer in pairs.keys() & step.forecasts.keys():
        if site.ledger.kept(terms.study, "forecast", peer) is None:
            Regression.from_arrays(unpack(step.forecasts[peer]), layout)
            kept["forecast", peer] = step.forecasts[peer]
    for letter in step.group_keys:
        tenure = letter.address.subject.rpartition(" ")[2]
        try:
            group = StudyKey(post.read(letter, "group key", tenure))
            groups[group.fingerprint] = tenure, group
        except (ProtocolError, RefusedError) as error:
            _left_out(terms.study, error)
    for letter in step.profiles:
        peer = letter.address.sender
        if peer not in pairs or letter.address.key not in groups:
            continue
        tenure, group = groups[letter.address.key]
        try:
            consent, parts = unnest(unpack(post.read(letter, "profile", f"{tenure} {digest}", group)))
            agrees = expect(consent, {"show": (np.uint8, (1,))}, "The peer's consent")["show"][0] == 1
            sides = {site.name: own, peer: ColumnRelease.from_arrays(parts.get("columns", {}), layout)}
            if "forecast" in parts:
                Regression.from_arrays(parts["forecast"], layout)
                kept["forecast", peer] = pack(parts["forecast"])
        except (ProtocolError, RefusedError) as error:
            _left_out(terms.study, error)
            continue
        a, b = pairs[peer]
        view = kept["columns", peer] = COLUMN_VIEW.dump_json(
            column_view(layout, frame, a, sides[a], b, sides[b])
        )
        if agrees and peer in wanted:
            # Padded, so that its length tells the coordinator nothing of which columns it names.
            padded = view.ljust(-(-len(view) // _PADDED_TO) * _PADDED_TO)
            views[peer] = seal_columns(terms.operator, terms.study, a, b, padded)
            post.leaving.append(Leaving(disclosures.COLUMN_VIEW, terms.operator.name, view, views[peer]))
    site.ledger.keep_each(terms.study, kept)
    return views


def _left_out(study: str, error: Exception) -> None:
    _log.warning("profile left out", extra={"study": study, "cause": str(error)})
