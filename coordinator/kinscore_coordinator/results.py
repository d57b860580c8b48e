"""A study's result, put together from the store and carried to its sites."""

import asyncio
import logging
import math

from kinscore.decision.groups import conclude
from kinscore.decision.pair import site_warnings, study_warnings
from kinscore.decision.summary import Summary
from kinscore.errors import ProtocolError
from kinscore.privacy import accounting
from kinscore.result import MissingPair, PairResult, Result, SiteResult
from kinscore.study.views import for_site
from kinscore_coordinator.exchange import Dispatcher, TaskError
from kinscore_coordinator.records import Pair, Participant, Study
from kinscore_coordinator.store import Store
from kinscore_wire.codec import unpack
from kinscore_wire.v1.site_pb2 import Task

_log = logging.getLogger(__name__)


def read_summary(study: Study, content: bytes) -> Summary:
    summary = Summary.from_arrays(unpack(content), study.layout)
    if summary.sample_rows != min(summary.rows, study.settings.rows):
        raise ProtocolError("The summary's sample is not of the size that the study asks for.")
    return summary


async def assemble(store: Store, study: Study) -> tuple[Result, list[Pair]]:
    """As an operator may see it, with the stored pairs for their sealed column views."""
    members, pairs = await store.find(Participant, study=study.id), await store.find(Pair, study=study.id)
    earlier = await store.find(Pair, study=study.repeats, state="done") if study.repeats else []
    return await asyncio.to_thread(_assemble, study, members, pairs, earlier), pairs


def _assemble(study: Study, members: list[Participant], pairs: list[Pair], earlier: list[Pair]) -> Result:
    layout, position = study.layout, {member.site: member.position for member in members}
    sites, warnings = [], []
    for member in members:
        if member.summary:
            summary = read_summary(study, member.summary)
            sites.append(_site(study, member, summary))
            warnings += site_warnings(member.site, summary, layout)
    before = {frozenset((pair.a, pair.b)): pair.result for pair in earlier}
    showing_mix = {member.site for member in members if member.shows_class_mix}
    scored, missing = [], []
    for pair in sorted(pairs, key=lambda pair: (position[pair.a], position[pair.b])):
        if pair.result is None:
            missing.append(
                MissingPair(a=pair.a, b=pair.b, reason=pair.reason or "It has not been scored yet.")
            )
            continue
        result = PairResult.model_validate_json(pair.result)
        if not showing_mix.issuperset((pair.a, pair.b)):
            # The labels' exact share of the score, with the class distances, gives the two class mixes away.
            result = result.model_copy(update={"feature_share": None, "label_share": None})
        if stored := before.get(frozenset((pair.a, pair.b))):
            old = PairResult.model_validate_json(stored)
            result = result.model_copy(update={"previous_score": old.score, "previous_verdict": old.verdict})
        scored.append(result)
    return conclude(
        Result(
            mode=study.settings.mode,
            study=study.id,
            classes=layout.classes if layout.labelled else None,
            sites=tuple(sites),
            pairs=tuple(scored),
            missing=tuple(missing) or None,
            warnings=tuple(dict.fromkeys([*warnings, *study_warnings(layout)])),
        )
    )


def _site(study: Study, member: Participant, summary: Summary) -> SiteResult:
    rho = study.settings.rho
    noised = math.isfinite(rho)
    return SiteResult(
        name=member.site,
        rows=summary.rows,
        sample_rows=summary.sample_rows,
        rho=rho if noised else None,
        epsilon=accounting.epsilon(rho) if noised else None,
        delta=accounting.DELTA if noised else None,
        snapshot=member.snapshot,
        class_mix=summary.class_mix(study.layout)
        if member.shows_class_mix and study.layout.labelled
        else None,
    )


async def deliver(store: Store, dispatcher: Dispatcher, study: Study, members: list[Participant]) -> bool:
    """Give each online site its own pairs, and say whether all took them."""
    due = [member for member in members if not member.delivered and member.site in dispatcher.presence.online]
    if not due:
        return True
    result, _ = await assemble(store, study)

    async def carry(member: Participant) -> None:
        content = for_site(result, member.site).to_json().encode()
        try:
            await dispatcher.ask(member.site, Task(study=study.id, deliver=Task.Deliver()), "result", content)
            member.delivered = True
        except TaskError as error:
            _log.warning("result not delivered", extra={"study": study.id, "cause": str(error)})

    await asyncio.gather(*map(carry, due))
    await store.save(*due)
    return all(member.delivered for member in due)
