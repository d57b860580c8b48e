"""A study's result, put together from the store and carried to its sites."""

import asyncio
from collections import defaultdict

from kinscore.arrays import unnest
from kinscore.result import MissingPair, PairResult, Result, StudyWarning
from kinscore.score.summary import Summary
from kinscore.study import assembly, steps
from kinscore.study.methods import methods_of
from kinscore.study.views import view_for
from kinscore_coordinator.storage.records import Kept, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_coordinator.studies.due import revision
from kinscore_coordinator.studies.study_run import StudyRun
from kinscore_wire.codec import pack, unpack
from kinscore_wire.v1.letters_pb2 import Letter, Request

_Stored = tuple[Study, list[Participant], list[PairResult], list[MissingPair]]


def read_summary(study: Study, content: bytes) -> Summary:
    return steps.read_summary(unpack(content), study.layout, study.settings)


class Results:
    """It keeps the latest result, as the sites and then the operator all ask for the same one."""

    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, asyncio.Lock()
        self._latest: tuple[object, Result] | None = None

    def forget(self) -> None:
        self._latest = None

    async def assemble(self, study: Study) -> Result:
        """As an operator may see it, but for the sealed column views."""
        async with self._turn:
            studies = [study, *(await self._store.find(Study, id=study.repeats) if study.repeats else ())]
            members = [await self._store.find(Participant, study=each.id) for each in studies]
            basis = (
                [(each.id, await self._store.pair_counts(each.id)) for each in studies],
                [(m.state == "withdrawn", m.summary is None) for some in members for m in some],
            )
            if self._latest is None or self._latest[0] != basis:
                self._latest = None
                stored = [await self._read(*each) for each in zip(studies, members, strict=True)]
                self._latest = basis, await asyncio.to_thread(_assemble, *stored)
            return self._latest[1]

    async def _read(self, study: Study, members: list[Participant]) -> _Stored:
        """A site's pairs at a time, so that the stored text of all is never in memory beside the result."""
        position, scored, missing = {member.site: member.position for member in members}, [], []
        for a in position:
            for b, result, reason in sorted(
                await self._store.outcomes(study.id, a), key=lambda p: position[p[0]]
            ):
                if result:
                    scored.append(PairResult.model_validate_json(result))
                else:
                    missing.append(MissingPair(a=a, b=b, reason=reason or "It has not been scored yet."))
        return study, members, scored, missing


class Deliveries:
    """Each member's view of one study's result, made when its letter is written."""

    def __init__(self, run: StudyRun, results: Results) -> None:
        self._run, self._results, self._revision = run, results, ""

    async def fill(self, site: str, step: Request.Deliver) -> None:
        run, study = self._run, self._run.study
        if self._revision != revision(run):
            await self._prepare()
        pairs = tuple(self._pairs[site])
        own = self._result.replace(pairs=pairs, missing=tuple(self._missing[site]) or None)
        step.result, step.is_last = view_for(own, site).to_json().encode(), not run.pending
        peers = {pair.b if pair.a == site else pair.a for pair in pairs}
        keys = await run.store.find(Kept, study=study.id, kind="group key", site=site)
        step.group_keys.extend(Letter.FromString(key.content) for key in keys)
        for key in keys:
            profiles = self._profiles[key.tenure]
            step.profiles.extend(profiles[peer] for peer in peers & profiles.keys())
        step.forecasts.update({peer: self._forecasts[peer] for peer in peers & self._forecasts.keys()})
        if run.members[site].shows_columns:
            for a, b in await run.store.lacking_views(study.id, site):
                peer = run.members[b if a == site else a]
                # Of two sites that can both answer now, the first makes the view.
                is_left_to_peer = a != site and run.is_online(peer) and not peer.delivered
                step.views.extend([peer.site] * (peer.shows_columns and not is_left_to_peer))

    async def _prepare(self) -> None:
        run, current = self._run, revision(self._run)
        self._result = await self._results.assemble(run.study)
        self._pairs, self._missing = (
            defaultdict[str, list[PairResult]](list),
            defaultdict[str, list[MissingPair]](list),
        )
        for pair in self._result.pairs:
            for site in (pair.a, pair.b):
                self._pairs[site].append(pair)
        for lacking in self._result.missing or ():
            for site in (lacking.a, lacking.b):
                self._missing[site].append(lacking)
        self._profiles = defaultdict[str, dict[str, Letter]](dict)
        for kept in await run.store.find(Kept, study=run.study.id, kind="profile"):
            self._profiles[kept.tenure][kept.site] = Letter.FromString(kept.content)
        summaries = {m.site: unnest(unpack(m.summary))[1] for m in run.members.values() if m.summary}
        self._forecasts = {
            site: pack(parts["forecast"]) for site, parts in summaries.items() if "forecast" in parts
        }
        self._revision = current


def _judged(stored: _Stored) -> Result:
    """A stored pair has no verdict, as that rests on every site's summary."""
    study, members, pairs, _ = stored
    summaries = {member.site: read_summary(study, member.summary) for member in members if member.summary}
    return assembly.assemble(study.layout, study.settings, summaries, pairs)


def _assemble(stored: _Stored, *earlier: _Stored) -> Result:
    study, members, _, missing = stored
    result = _judged(stored)
    before = {frozenset((pair.a, pair.b)): pair for each in earlier for pair in _judged(each).pairs}
    dates = {member.site: member.snapshot for member in members}
    result = result.replace(
        study=study.id,
        label=study.schema.label_name,
        methods=methods_of(study.schema, study.read_terms().purpose),
        sites=tuple(site.replace(snapshot=dates[site.name]) for site in result.sites),
        pairs=tuple(_beside(pair, before.get(frozenset((pair.a, pair.b)))) for pair in result.pairs),
        missing=tuple(missing) or None,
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
