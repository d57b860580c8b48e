"""All that leaves a site, in one table.

An agent sends only entries of this table. The threat model, the review page, the report and the test of each
party's view are written from it. An entry that names no message is worked out by its reader from others.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Literal

from kinscore.errors import ProtocolError
from kinscore.privacy import queries
from kinscore.settings import Mode, SampleKind

Reader = Literal["coordinator", "operator", "hub", "peer", "sites"]
Protection = Literal["noised", "masked", "exact"]
READERS: dict[Reader, str] = {
    "coordinator": "the coordinator",
    "operator": "the operator who asked",
    "hub": "the site that is the study's hub, and any that succeeds it",
    "peer": "each site that it is scored against",
    "sites": "all sites of the study",
}
_EVERYONE: tuple[Reader, ...] = ("coordinator", "operator", "sites")
_THE_PAIR: tuple[Reader, ...] = ("coordinator", "operator", "peer")


@dataclass(frozen=True)
class Disclosure:
    what: str
    readers: tuple[Reader, ...]
    protection: Protection
    """Noised: it follows from statistics that rho pays for. Masked: it is random to whoever receives it."""
    limit: str
    messages: tuple[str, ...] = ()
    """The kinds of message that carry it, as the audit log names them."""
    fields: tuple[str, ...] = ()
    """The fields of a site's reply that carry it."""
    mode: Mode | None = None
    sample: SampleKind | None = None
    """Set where it leaves only in such a study."""

    @property
    def queries(self) -> list[str]:
        """Those of `privacy.queries` that it is made from. Other noised entries follow from these."""
        measured = self in (ROUND, COLUMN_MOMENTS, FORECAST, SUMMARY)
        found = (q for q in queries.QUERIES if measured and self.readers[0] in q.readers)
        return [q.name for q in found if self is not COLUMN_MOMENTS or q.round < queries.FINISH]

    @property
    def sealed(self) -> bool:
        """Whether it is encrypted for its reader, so that the coordinator relays it and cannot read it."""
        return "coordinator" not in self.readers


DATA_DATE = Disclosure(
    "the date of the data, and so whether it changed since an earlier study",
    _EVERYONE,
    "exact",
    "Outside rho.",
    ("data date",),
    ("snapshot",),
)
TAKING_PART = Disclosure(
    "whether the site passed its own checks and took part, and what its policy allows",
    _EVERYONE,
    "exact",
    "Outside rho. A failed check of the data does not give its cause.",
    fields=("awaits_approval", "shows_class_mix", "shows_columns", "pooled"),
)
SPENDING_MARK = Disclosure(
    "how much of its budgets the site has spent",
    ("coordinator",),
    "exact",
    "A signed counter and totals, which protect the site against a restored backup.",
    ("spending mark",),
    ("mark",),
)
ROUND = Disclosure(
    "sums over all rows in named columns: moments, covariances, histograms, and the outcome's rate or mean",
    ("hub",),
    "noised",
    "rho",
    ("noised moments",),
)
FRAME = Disclosure(
    "the frame: those sums, added up over the sites",
    ("sites",),
    "noised",
    "rho. Later sites and repeats get it too. Of two sites, each can work out the other's sums from it.",
    ("frame",),
)
FRAME_DIGEST = Disclosure(
    "a digest of the frame", ("coordinator",), "noised", "rho", ("frame digest",), ("frame_digest",)
)
COLUMN_MOMENTS = Disclosure("each column's mean and spread", ("peer",), "noised", "rho", ("column moments",))
FORECAST = Disclosure(
    "the outcome's rate or mean, and how the outcome depends on the columns",
    ("coordinator", "peer"),
    "noised",
    "rho. It is part of the summary, and names no column. `show_class_mix` does not hide it.",
)
SUMMARY = Disclosure(
    "the summary: how many rows each class has, and statistics of the rows that name no column",
    ("coordinator",),
    "noised",
    "rho",
    ("summary",),
    ("summary",),
)
COLUMN_VIEW = Disclosure(
    "which columns differ most between two sites",
    ("operator",),
    "noised",
    "rho, and only if both sites set `show_columns`",
    ("column view",),
    ("views",),
)
GROUP_KEY = Disclosure(
    "from the hub, the key that opens the column moments of the study's sites",
    ("sites",),
    "masked",
    "It is random. The coordinator passes a site only what its own pairs need.",
    ("group key",),
)
MASKED_BASIS = Disclosure(
    "from the hub, its secret rotation under a mask",
    ("sites",),
    "masked",
    "The coordinator knows the mask, so with any one site it can undo the rotation.",
    ("masked basis",),
    mode="masked",
)
MASKED_ROWS = Disclosure(
    "the sample's rows under a mask",
    ("hub",),
    "masked",
    "The coordinator knows the mask, so the two together can read the sample.",
    ("masked rows",),
    mode="masked",
)
HUB_SHARE = Disclosure(
    "from the hub, the other half of each site's rotated sample",
    ("coordinator",),
    "masked",
    "Alone it is random.",
    ("hub's share",),
    ("hub_share",),
    mode="masked",
)

TABLE: tuple[Disclosure, ...] = (
    Disclosure(
        "the schema, and which of its columns the site lacks altogether",
        _EVERYONE,
        "exact",
        "Outside rho. A schema drafted from data must be reviewed first.",
    ),
    Disclosure("about how many usable rows it has", _EVERYONE, "noised", "rho", sample="stand-in"),
    Disclosure(
        "the number of usable rows",
        _EVERYONE,
        "exact",
        "Outside rho. Whoever knows the size of the source learns how many rows were left out.",
        sample="real",
    ),
    DATA_DATE,
    TAKING_PART,
    Disclosure(
        "the times of messages",
        ("coordinator",),
        "exact",
        "Outside rho, and seen by the network too. They depend a little on the data.",
    ),
    SPENDING_MARK,
    ROUND,
    FRAME,
    FRAME_DIGEST,
    COLUMN_MOMENTS,
    FORECAST,
    SUMMARY,
    COLUMN_VIEW,
    Disclosure(
        "for a time-to-event outcome, about how many rows are followed to the horizon",
        _EVERYONE,
        "noised",
        "rho. Where too few are, the coordinator and the operator also learn how far follow-up reaches.",
    ),
    Disclosure(
        "the class mix",
        ("operator",),
        "noised",
        "rho, and only with `show_class_mix`, which the coordinator applies",
    ),
    Disclosure(
        "the shared forecast of each member's gain",
        _EVERYONE,
        "noised",
        "rho. A site gets only its own, which follows from all the sites' releases. The plan says whether "
        "outcome rates differ between sites, but not the rates.",
    ),
    GROUP_KEY,
    MASKED_BASIS,
    MASKED_ROWS,
    HUB_SHARE,
    Disclosure(
        "random numbers with which blind mode hides its values",
        ("peer",),
        "masked",
        "With the coordinator's view they give the sample.",
        ("dealer seed",),
        mode="blind",
    ),
    Disclosure(
        "secret shares of the blind solver's values",
        ("coordinator",),
        "masked",
        "With the peer's view they give the sample.",
        (
            "dealer seed",
            "dealt shares",
            "masked input",
            "masked product",
            "masked table entry",
            "result share",
        ),
        mode="blind",
    ),
    Disclosure(
        "the stand-in rows under a secret rotation, and so their cosines, with their classes",
        ("coordinator",),
        "noised",
        "rho",
        ("site's share",),
        ("site_share",),
        mode="masked",
        sample="stand-in",
    ),
    Disclosure(
        "each pair's score, interval, class distances and verdict",
        _THE_PAIR,
        "noised",
        "rho. The labels' part of the score is shown only if both sites set `show_class_mix`.",
        sample="stand-in",
    ),
    Disclosure(
        "three figures on how far halves of the real sample lie apart",
        ("coordinator",),
        "exact",
        "`max_results`, `min_rows`",
        sample="real",
    ),
    Disclosure(
        "the sampled real rows under a secret rotation, and so their cosines, with their classes",
        ("coordinator",),
        "exact",
        "`max_rows_exposed`",
        ("site's share",),
        ("site_share",),
        mode="masked",
        sample="real",
    ),
    Disclosure(
        "each pair's score, interval, class distances and verdict, computed on real rows",
        _THE_PAIR,
        "exact",
        "`max_results`. The labels' part of the score is shown only if both sites set `show_class_mix`.",
        sample="real",
    ),
)


def leaving(modes: Collection[str], samples: Collection[str]) -> list[Disclosure]:
    """The entries of any study in one of these modes, on one of these kinds of sample."""
    return [entry for entry in TABLE if entry.mode in (None, *modes) and entry.sample in (None, *samples)]


@cache
def carried_by(message: str, mode: Mode, sample: SampleKind, *, sealed: bool) -> Disclosure:
    """The entry for a message that a secure protocol asks to send."""
    for entry in leaving([mode], [sample]):
        if message in entry.messages and entry.sealed == sealed:
            return entry
    raise ProtocolError(f'The message "{message}" is not among what may leave a site, so it was not sent.')
