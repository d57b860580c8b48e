import asyncio
from dataclasses import replace

from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_coordinator.studies import results


def test_a_result_is_assembled_again_only_when_what_it_rests_on_has_changed(tmp_path, monkeypatch):
    study = Study("s", "operator", "request", "digest", "today", b"terms", "schema", 1.0)
    member, pair = Participant("s", "a", 0), Pair("s", "a", "b")
    monkeypatch.setattr(results, "_assemble", lambda *_: object())
    store = Store(tmp_path)
    kept = results.Results(store)

    async def after(*changed, new=()):
        await store.save(*changed, new=new)
        return await kept.assemble(study)

    async def check():
        first = await after(new=[study, member, Participant("s", "b", 1), pair])
        assert await after(replace(member, delivered=False)) is first
        scored = await after(replace(pair, state="done", result='{"a": "a", "b": "b", "score": 0}'))
        withdrawn = await after(replace(member, state="withdrawn"))
        kept.forget()
        assert len({first, scored, withdrawn, await after()}) == 4

    try:
        asyncio.run(check())
    finally:
        store.close()
