"""Turn an operator's request into a new study, or say what is wrong with it."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import combinations

from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore.limits import MAX_SITES
from kinscore.score.weights import cost_shares
from kinscore_coordinator.config import MOST_PATIENCE
from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_wire.codec import settings_from_wire, settings_to_wire
from kinscore_wire.pki.certificates import Holder, check_name
from kinscore_wire.pki.roster import Roster
from kinscore_wire.purpose import check_purpose
from kinscore_wire.v1 import study_pb2
from kinscore_wire.v1.operator_pb2 import SubmitRequest

_HOW_SITES_APPEAR = (
    "An invited site appears after `kinscore federation admit`. One that was admitted by files appears when "
    "its agent first connects, or with `kinscore operator publish`."
)


def request_digest(request: SubmitRequest) -> str:
    return hashlib.sha256(request.SerializeToString(deterministic=True)).hexdigest()


def check_size(sites: int) -> None:
    if sites > MAX_SITES:
        raise InputError(f"A study takes at most {MAX_SITES} sites, not {sites}.")


def check_sites(sites: Sequence[str], roster: Roster) -> None:
    check_size(len(sites))
    known = roster.names("site")
    for name in sites:
        if name not in known:
            raise InputError(
                f"{name[:255]} is not a site of the coordinator's roster, which holds: "
                f"{', '.join(known) or 'none'}. {_HOW_SITES_APPEAR}"
            )


def pairs_of(study: Study, sites: Iterable[str]) -> list[Pair]:
    focus = study.read_terms().focus
    return [Pair(study.id, a, b) for a, b in combinations(sites, 2) if focus in ("", a, b)]


def new_study(
    request: SubmitRequest,
    operator: Holder,
    roster: Roster,
    repeated: tuple[Study, list[Participant]] | None,
) -> tuple[Study, list[Participant], list[Pair]]:
    if not 0 <= request.patience <= MOST_PATIENCE:
        raise InputError(f"The patience must be from 0 to {MOST_PATIENCE:.0f} seconds.")
    now = datetime.now(UTC)
    study = Study(
        id=f"{now:%Y%m%d}-{secrets.token_hex(4)}",
        operator=operator.name,
        request_id=request.request_id,
        request_digest=request_digest(request),
        submitted=now.isoformat(timespec="microseconds"),
        terms=b"",
        schema_toml=request.schema_toml,
        patience=request.patience,
    )
    held: dict[str, str] = {}
    if repeated:
        old, old_members = repeated
        study.schema_toml, terms = old.schema_toml, old.read_terms()
        held = {member.site: member.frame_digest for member in old_members if member.state != "withdrawn"}
        terms.settings.CopyFrom(settings_to_wire(old.settings.model_copy(update={"forecast": True})))
        if request.new_frame or not old.has_usable_frame:
            terms.frame_study, held = study.id, dict.fromkeys(held, "")
        else:
            study.repeats, study.frame_rounds, study.frame_digest = old.id, old.frame_rounds, old.frame_digest
        everyone = [name for name in held if roster.find(name)]
    else:
        terms = _first_terms(request, study.id)
        everyone = roster.names("site")
    terms.study, terms.operator, terms.focus = study.id, operator.der, request.focus or terms.focus
    check_purpose(request.purpose, request.keep_days)
    terms.purpose = " ".join(request.purpose.split()) or terms.purpose
    terms.keep_days = request.keep_days or terms.keep_days
    study.terms = terms.SerializeToString()

    sites = list(dict.fromkeys([*(request.sites or everyone), *filter(None, [terms.focus])]))
    check_sites(sites, roster)
    if len(sites) < 2:
        raise InputError(f"A study needs at least two sites. {_HOW_SITES_APPEAR}")
    members = [
        Participant(study.id, name, position, frame_digest=held.get(name, ""))
        for position, name in enumerate(sites)
    ]
    return study, members, pairs_of(study, sites)


def _first_terms(request: SubmitRequest, study: str) -> study_pb2.Terms:
    settings = settings_from_wire(request.settings)
    if settings.mode == "open":
        raise InputError("A study runs in the mode masked or blind. `kinscore compare` is the open one.")
    schema = Schema.from_toml(request.schema_toml, "the submitted schema")
    schema.refuse_draft("The submitted schema")
    cost_shares(schema.layout(), settings)  # Refuses a schema past the limits, or with nothing to weigh.
    return study_pb2.Terms(
        dataset=request.dataset and check_name(request.dataset),
        schema_digest=schema.digest(),
        label=request.label,
        drop=request.drop,
        settings=request.settings,
        frame_study=study,
    )
