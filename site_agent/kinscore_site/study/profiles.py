"""A site's profile: its column moments, from which its peers make the column views.

It is sealed once, to a key that the study's sites share, and comes to each peer with the result.
"""

import json
import logging

import numpy as np

from kinscore.errors import ProtocolError, RefusedError
from kinscore.estimate.regression import Regression
from kinscore.score.columns import column_view
from kinscore.study import disclosures
from kinscore.study.steps import FRAME_ROUNDS, ColumnRelease
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_site.spending.ledger import Received
from kinscore_site.study.correspondence import Correspondence, Leaving, Reader
from kinscore_site.study.releases import COLUMNS, SUMMARY, Releases
from kinscore_wire.codec import COLUMN_VIEW, pack, unpack
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.keys import StudyKey
from kinscore_wire.link.sealing import seal_columns
from kinscore_wire.v1.letters_pb2 import Letter, Request

_log = logging.getLogger(__name__)
_GROUP = "the study's sites"
_PADDED_TO = 4096


def shows_columns(site: Site, terms: Terms) -> bool:
    try:
        site.peers.check_key(terms.operator, "operator")
    except RefusedError:
        return False
    return site.config.policy.show_columns


def write(releases: Releases, post: Correspondence, tenure: str, digest: str, group: StudyKey) -> Letter:
    content = unpack(releases.stored(COLUMNS, digest)) | {
        "show": np.array([shows_columns(post.site, post.terms)], np.uint8)
    }
    to = Reader(_GROUP, group.public)
    return post.write("profile", f"{tenure} {digest}", pack(content), to, disclosures.COLUMN_MOMENTS)


def keep(
    releases: Releases, post: Correspondence, step: Request.Deliver, pairs: dict[str, tuple[str, str]]
) -> None:
    """Keep each peer's forecast release, the pair's column view, and which views the operator is due.

    `pairs` gives each peer's pair in the result's order. A bad profile must not keep the result away.
    """
    site, terms, layout = post.site, post.terms, releases.layout
    digest = site.ledger.frame_of(terms.study, SUMMARY) or ""
    frame = releases.frame(FRAME_ROUNDS, digest)
    own = ColumnRelease.from_arrays(unpack(releases.stored(COLUMNS, digest)), layout)
    groups, kept, wanted, due = {}, dict[tuple[Received, str], bytes](), set(step.views), {}
    for peer in pairs.keys() & step.forecasts.keys():
        Regression.from_arrays(unpack(step.forecasts[peer]), layout)
        kept["forecast", peer] = step.forecasts[peer]
    peers = pairs.keys() & terms.peers(site.name)
    for letter in step.group_keys:
        tenure = letter.address.subject.rpartition(" ")[2]
        try:
            # Its hub may be revoked by now. A false key opens nothing, as each profile names its key.
            group = StudyKey(letters.unseal(letter, post.key.private))
            groups[group.fingerprint] = tenure, group
        except (ProtocolError, RefusedError) as error:
            _left_out(terms.study, error)
    for letter in step.profiles:
        peer = letter.address.sender
        if peer not in peers or letter.address.key not in groups:
            continue
        tenure, group = groups[letter.address.key]
        try:
            theirs = unpack(post.read(letter, "profile", f"{tenure} {digest}", group))
            agrees = theirs.pop("show", np.zeros(1)).tolist() == [1]
            sides = {site.name: own, peer: ColumnRelease.from_arrays(theirs, layout)}
        except (ProtocolError, RefusedError) as error:
            _left_out(terms.study, error)
            continue
        a, b = pairs[peer]
        kept["columns", peer] = COLUMN_VIEW.dump_json(column_view(layout, frame, a, sides[a], b, sides[b]))
        if agrees and peer in wanted:
            due[peer] = a, b
    kept["views", ""] = json.dumps(due).encode()
    site.ledger.keep_each(terms.study, kept)


def for_operator(site: Site, terms: Terms) -> dict[str, Leaving]:
    """The views that the last delivery asked for, by peer. They need no study key, so they outlast it."""
    if not ((due := site.ledger.kept(terms.study, "views", "")) and shows_columns(site, terms)):
        return {}
    kept, views = site.ledger.all_kept(terms.study, "columns"), {}
    for peer, (a, b) in json.loads(due).items():
        view = kept.get(peer, b"")
        # Padded, so that its length tells the coordinator nothing of which columns it names.
        padded = view.ljust(-(-len(view) // _PADDED_TO) * _PADDED_TO)
        sealed = seal_columns(terms.operator, terms.study, a, b, padded)
        views[peer] = Leaving(disclosures.COLUMN_VIEW, terms.operator.name, view, sealed)
    return views


def _left_out(study: str, error: Exception) -> None:
    _log.warning("column view left out", extra={"study": study, "cause": str(error)})
