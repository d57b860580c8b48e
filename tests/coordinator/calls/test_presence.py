import asyncio
from types import SimpleNamespace

import pytest

from kinscore_coordinator.calls import presence
from kinscore_coordinator.calls.presence import Presence, channel_of

SITE = SimpleNamespace(name="a", fingerprint="key")


def second_task_shares_the_stream(*, is_clean=True, documents=tuple, meanwhile=lambda serving: None):
    async def run():
        sites, channel = Presence(), object()
        with sites.attend(SITE, documents=documents) as session:
            with sites.request_stream("a") as first:
                assert sites.unanswered(SITE, session.notices.get_nowait().task) == (session, first)
                serving = asyncio.create_task(session.serve(first, channel))
                assert await channel_of(first) is channel
                first.is_clean = is_clean
            await asyncio.sleep(0.01)
            meanwhile(serving)
            await asyncio.sleep(0.01)
            with sites.request_stream("a") as second:
                is_shared = second.channel is channel
                await asyncio.sleep(0.01)
                assert session.notices.empty() == is_shared != serving.done()
                with sites.request_stream("a") as beside:
                    assert beside.channel is None
            await asyncio.wait([serving])
        return is_shared

    return asyncio.run(run())


def test_a_stream_whose_task_ended_cleanly_carries_the_next_and_only_that():
    assert second_task_shares_the_stream()


@pytest.mark.parametrize(
    "case",
    [{"is_clean": False}, {"meanwhile": asyncio.Task.cancel}],
    ids=["a task that was cut short", "a stream that the site has closed"],
)
def test_a_new_stream_is_asked_for_after(case):
    assert not second_task_shares_the_stream(**case)


def test_an_idle_stream_is_closed_in_time(monkeypatch):
    monkeypatch.setattr(presence, "_IDLE_SECONDS", 0)
    assert not second_task_shares_the_stream()


def test_a_task_does_not_overtake_a_new_roster_on_an_older_stream():
    roster = ["two sites"]
    assert not second_task_shares_the_stream(
        documents=lambda: roster[-1], meanwhile=lambda _: roster.append("three sites")
    )
