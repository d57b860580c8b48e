"""Studies that include an agent of version 1, which knows neither stand-ins nor the forecast.

Nothing here protects a site. A coordinator could claim any version, so each site's policy is the guard.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace

from kinscore.settings import Settings
from kinscore.text import listing
from kinscore_coordinator.calls.exchange import Dispatcher, TaskError
from kinscore_coordinator.storage.records import OlderAgent, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_wire.codec import settings_to_wire
from kinscore_wire.v1.site_pb2 import Task

TOO_OLD = "Its agent is of version 1, and cannot take part in this study. Upgrade it, and resume the study."


def is_older(steps: Collection[str]) -> bool:
    return "describe" not in steps


def as_version_1(settings: Settings) -> Settings:
    return settings.model_copy(update={"sample": "real", "forecast": False})


async def remember(store: Store, site: str, steps: Collection[str]) -> None:
    """Stored, as a study may be submitted while the site is offline."""
    record = [OlderAgent(site)]
    if is_older(steps) != bool(await store.find(OlderAgent, site=site)):
        await store.save(gone=record, new=record if is_older(steps) else ())


async def older_among(store: Store, dispatcher: Dispatcher, members: Sequence[Participant]) -> list[str]:
    stored, online = {agent.site for agent in await store.find(OlderAgent)}, dispatcher.presence.online
    names = (member.site for member in members)
    return [name for name in names if (is_older(online[name].steps) if name in online else name in stored)]


async def fitted(
    store: Store,
    dispatcher: Dispatcher,
    study: Study,
    members: Sequence[Participant],
    may_use_real_rows: bool,
) -> Study:
    """The new study on version 1's terms, if an agent needs that and real rows may be used."""
    older = await older_among(store, dispatcher, members)
    if not older or study.repeats:
        return study
    if study.settings.sample != "real":
        newer = (member.site for member in members if member.site not in older)
        if not (
            may_use_real_rows and all(await asyncio.gather(*(_allows_real(dispatcher, s) for s in newer)))
        ):
            return study
    terms = study.read_terms()
    terms.settings.CopyFrom(settings_to_wire(as_version_1(study.settings)))
    return replace(study, terms=terms.SerializeToString())


def notice(study: Study, older: Sequence[str]) -> str:
    if not older:
        return ""
    opening = f"{listing(older, 5)} {'runs' if len(older) == 1 else 'run'} version 1 of the agent"
    if study.settings.is_version_1:
        return f"{opening}. So this study compares real rows, which rho does not cover, and has no forecast."
    return (
        f"{opening}, which knows neither stand-in rows nor the forecast. Those pairs stay missing until "
        "it is upgraded and the study is resumed."
    )


async def _allows_real(dispatcher: Dispatcher, site: str) -> bool:
    """A site that cannot be asked is taken not to."""
    try:
        return "real" in (await dispatcher.ask(site, Task(describe=Task.Describe()))).samples
    except TaskError:
        return False
