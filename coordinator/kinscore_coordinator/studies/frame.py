"""Have the sites agree on a frame that the coordinator knows only by its digest.

In each round one site, the aggregator, takes the others' sealed moments and pools them. The round counts
once a second site holds the outcome, so no single site can take the frame away with it.
"""

from kinscore_coordinator.storage.records import Participant
from kinscore_coordinator.studies.study_run import StudyRun, together
from kinscore_wire.v1.site_pb2 import Task


async def pool_round(run: StudyRun) -> bool:
    """Try the next round among the members that are ready, and say whether it counts."""
    study, ready = run.study, run.ready()
    round_, basis = study.frame_rounds, study.frame_digest
    # A site that missed a round joins later, on the finished frame.
    contributors = [member for member in ready if member.rounds == round_]
    if not contributors:
        await run.settle(list(run.pending.values()), "Every site that began the frame has dropped out.")
        return False
    if not all(await together(supply(run, member) for member in contributors)):
        return False
    aggregator, *others = contributors

    def moments(send: bool) -> Task:
        return Task(study=study.id, frame_digest=basis, moments=Task.Moments(round=round_, send=send))

    gathered = await together(
        run.attempt(run.dispatcher.connect({member.site: moments(True), aggregator.site: moments(False)}))
        for member in others
    )

    async def pool_and_copy() -> None:
        step = Task.Pool(round=round_, sites=[member.site for member in others])
        done = await run.dispatcher.ask(aggregator.site, Task(study=study.id, frame_digest=basis, pool=step))
        second = next(member for member in ready if member is not aggregator)
        await _hand_over(run, aggregator, second, round_ + 1, done.frame_digest)
        study.frame_rounds = round_ + 1
        study.frame_digest = aggregator.frame_digest = second.frame_digest = done.frame_digest
        for member in contributors:
            member.rounds = round_ + 1
        await run.store.save(study, *ready)

    return all(gathered) and await run.attempt(pool_and_copy())


async def supply(run: StudyRun, member: Participant) -> bool:
    """See that a member holds the study's frame as it stands, and say whether it does."""
    study = run.study
    if member.frame_digest == study.frame_digest:
        return True
    holders = [other for other in run.live() if other.frame_digest == study.frame_digest]
    if not holders:
        await run.drop(member, "fail", "No site that holds the study's frame is left to hand it over.")
    givers = [holder for holder in holders if run.is_ready(holder)]
    if not givers:
        return False
    giver = givers[member.position % len(givers)]
    if not await run.attempt(_hand_over(run, giver, member, study.frame_rounds, study.frame_digest)):
        return False
    member.frame_digest = study.frame_digest
    await run.store.save(member)
    return True


async def _hand_over(run: StudyRun, giver: Participant, taker: Participant, rounds: int, digest: str) -> None:
    def task(send: bool) -> Task:
        return Task(study=run.study.id, frame_digest=digest, frame=Task.Frame(rounds=rounds, send=send))

    await run.dispatcher.connect({giver.site: task(True), taker.site: task(False)})
