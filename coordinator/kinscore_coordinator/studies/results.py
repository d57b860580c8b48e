"""A study's result, put together from the store and carried to its sites."""

import asyncio
import logging
from dataclasses import replace

from kinscore.result import MissingPair, PairResult, Result, StudyWarning
from kinscore.score.summary import Summary
from kinscore.study import assembly, steps
from kinscore.study.methods import methods_of
from kinscore.study.views import view_for
from kinscore_coordinator.calls.exchange import Dispatcher, TaskError
from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_wire.codec import unpack
from kinscore_wire.v1.site_pb2 import Task

_log = logging.getLogger(__name__)


def read_summary(study: Study, content: bytes) -> Summary:
    return steps.read_summary(unpack(content), study.layout, study.settings)


class Results:
    """It keeps the latest result, as the sites and then the operator all ask for the same one."""

    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self._latest: tuple[object, Result] | None = None

    def forget(self) -> None:
        self._latest = None

    async def assemble(self, study: Study) -> tuple[Result, list[Pair]]:
        """As an operator may see it, with the stored pairs for their sealed column views."""
        find = self._store.find
        members, pairs = await find(Participant, study=study.id), await find(Pair, study=study.id)
        earlier = [
            (each, await find(Participant, study=each.id), await find(Pair, study=each.id))
            for each in (await find(Study, id=study.repeats) if study.repeats else ())
        ]
        basis = (study.terms, [replace(member, delivered=True) for member in members], pairs, earlier)
        if self._latest is None or self._latest[0] != basis:
            self._latest = basis, await asyncio.to_thread(_assemble, study, members, pairs, earlier)
        return self._latest[1], pairs

    async def deliver(self, study: Study, members: list[Participant]) -> bool:
        """Give each online site its own pairs, and say whether all took them."""
        online = self._dispatcher.presence.online
        due = [member for member in members if not member.delivered and member.site in online]
        if not due:
            return True
        result, _ = await self.assemble(study)

        async def carry(member: Participant) -> None:
            content = view_for(result, member.site).to_json().encode()
            task = Task(study=study.id, deliver=Task.Deliver())
            try:
                await self._dispatcher.ask(member.site, task, "result", content)
                member.delivered = True
            except TaskError as error:
                _log.warning("result not delivered", extra={"study": study.id, "cause": str(error)})

        await asyncio.gather(*map(carry, due))
        await self._store.save(*due)
        return all(member.delivered for member in due)


def _judged(study: Study, members: list[Participant], pairs: list[Pair]) -> Result:
    """A stored pair has no verdict, as that rests on every site's summary."""
    position = {member.site: member.position for member in members}
    pairs = sorted(pairs, key=lambda pair: (position[pair.a], position[pair.b]))
    summaries = {member.site: read_summary(study, member.summary) for member in members if member.summary}
    return assembly.assemble(
        study.layout,
        study.settings,
        summaries,
        [PairResult.model_validate_json(pair.result) for pair in pairs if pair.result],
    )


def _assemble(
    study: Study,
    members: list[Participant],
    pairs: list[Pair],
    earlier: list[tuple[Study, list[Participant], list[Pair]]],
) -> Result:
    position = {member.site: member.position for member in members}
    result = _judged(study, members, pairs)
    before = {frozenset((pair.a, pair.b)): pair for each in earlier for pair in _judged(*each).pairs}
    dates = {member.site: member.snapshot for member in members}
    missing = tuple(
        MissingPair(a=pair.a, b=pair.b, reason=pair.reason or "It has not been scored yet.")
        for pair in sorted(pairs, key=lambda pair: (position[pair.a], position[pair.b]))
        if pair.result is None
    )
    result = result.replace(
        study=study.id,
        label=study.schema.label_name,
        methods=methods_of(study.schema, study.read_terms().purpose),
        sites=tuple(site.replace(snapshot=dates[site.name]) for site in result.sites),
        pairs=tuple(_beside(pair, before.get(frozenset((pair.a, pair.b)))) for pair in result.pairs),
        missing=missing or None,
    )
    result = result.warned(before=[_withdrawal(m.site) for m in members if m.state == "withdrawn"])
    return view_for(result, withholding={member.site for member in members if not member.shows_class_mix})


def _withdrawal(site: str) -> StudyWarning:
    text = (
        f"This result has changed: {site} withdrew from the federation, and its pairs were deleted. Groups, "
        "outliers and advice are drawn from the other sites alone, so they can differ from an earlier copy."
    )
    return StudyWarning(code="withdrawal", sites=(site,), text=text)


def _beside(pair: PairResult, old: PairResult | None) -> PairResult:
    return pair.replace(previous_score=old.score, previous_verdict=old.verdict) if old else pair
