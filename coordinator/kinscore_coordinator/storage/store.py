"""Studies on disk, and what the coordinator keeps of each site beside them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from kinscore_coordinator.storage import database, tables
from kinscore_coordinator.storage.database import StoreError as StoreError
from kinscore_coordinator.storage.records import Folder, Kept, KeptKind, Pair, Participant, Study, Withdrawal
from kinscore_wire.v1.site_pb2 import SignedMark

_Record = Study | Participant | Pair | Kept | Folder | Withdrawal
_TABLES = {
    Study: tables.studies,
    Participant: tables.members,
    Pair: tables.pairs,
    Kept: tables.letters,
    Folder: tables.folders,
    Withdrawal: tables.withdrawals,
}
_Value = TypeVar("_Value")
_Kind = TypeVar("_Kind", Study, Participant, Pair, Kept, Folder, Withdrawal)
_LARGEST_INTEGER = 2**63 - 1


def _values(record: _Record) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _place(record: _Record) -> tuple[sa.Table, dict[str, Any]]:
    table = _TABLES[type(record)]
    return table, {column.name: getattr(record, column.name) for column in table.primary_key}


@cache
def _update(table: sa.Table) -> sa.Update:
    """Built once, as that takes longer than to run it."""
    return table.update().where(*(key == sa.bindparam(f"key_{key.name}") for key in table.primary_key))


class Store:
    """Each call is one transaction. They run on one thread, in the order in which they were asked for."""

    def __init__(self, folder: Path, url: str | None = None, *, anew: bool = False) -> None:
        self._stack = ExitStack()
        self._engine = self._stack.enter_context(database.opened(folder, url, anew=anew))
        self._thread = self._stack.enter_context(ThreadPoolExecutor(1, "store"))
        self._marked: dict[str, int] = {}
        """For a site's key, a counter that its stored mark has reached. Most tasks repeat the last mark."""
        # A new connection may have reached a standby that lags.
        sa.event.listen(self._engine, "connect", lambda *_: self._marked.clear())

    def close(self) -> None:
        self._stack.close()

    async def find(self, kind: type[_Kind], /, **equal: object) -> list[_Kind]:
        table = _TABLES[kind]
        query = sa.select(table).filter_by(**equal)
        for order in {"submitted", "position"} & set(table.c.keys()):
            query = query.order_by(table.c[order])
        return await self._run(lambda db: [kind(**row) for row in db.execute(query).mappings()])

    async def pair_counts(self, study: str) -> Counter[str]:
        state = tables.pairs.c.state
        query = sa.select(state, sa.func.count()).filter_by(study=study).group_by(state)
        return await self._run(lambda db: Counter({name: count for name, count in db.execute(query)}))  # noqa: C416

    async def outcomes(self, study: str, a: str) -> list[tuple[str, str | None, str]]:
        """Of each pair whose first site is `a`: the other site, the result and the reason."""
        pairs = tables.pairs.c
        return await self._rows(sa.select(pairs.b, pairs.result, pairs.reason).filter_by(study=study, a=a))

    async def lacking_views(self, study: str, site: str) -> list[tuple[str, str]]:
        pairs = tables.pairs.c
        query = sa.select(pairs.a, pairs.b).where(pairs.study == study, (pairs.a == site) | (pairs.b == site))
        return await self._rows(query.where(pairs.state == "done", pairs.sealed_columns.is_(None)))

    async def add_views(self, study: str, site: str, views: Mapping[str, bytes]) -> None:
        """By peer. Only a scored pair takes one."""
        pairs = tables.pairs.c
        names = pairs.a == sa.bindparam("first"), pairs.b == sa.bindparam("second")
        update = tables.pairs.update().where(pairs.study == study, *names, pairs.state == "done")
        rows = [
            {"first": a, "second": b, "sealed_columns": view}
            for peer, view in views.items()
            for a, b in ((site, peer), (peer, site))
        ]
        await self._run(lambda db: db.execute(update, rows))

    async def places(self, study: str) -> list[tuple[KeptKind, str, str]]:
        """The kind, site and tenure of all that is kept for a study."""
        kept = tables.letters.c
        return await self._rows(sa.select(kept.kind, kept.site, kept.tenure).filter_by(study=study))

    async def with_letters(self) -> set[str]:
        return {study for (study,) in await self._rows(sa.select(tables.letters.c.study).distinct())}

    async def open_to(self, site: str, *, running: bool = False) -> list[str]:
        """The running studies that the site is in, and unless `running`, those whose result it lacks."""
        members, studies = tables.members.c, tables.studies.c
        is_in = (studies.state == "running") & members.state.in_(("invited", "pending", "accepted"))
        query = sa.select(studies.id).where(studies.id == members.study, members.site == site)
        query = query.where(is_in if running else is_in | ~members.delivered).order_by(studies.submitted)
        return [study for (study,) in await self._rows(query)]

    async def deletions_due(self) -> dict[str, float]:
        """When each study with a retention period that has begun is to be deleted."""
        studies = tables.studies.c
        query = sa.select(studies.id, studies.delete_at).where(
            studies.delete_at.is_not(None), studies.state != "deleted"
        )
        return await self._run(lambda db: dict(db.execute(query).tuples().all()))

    async def save(
        self, *changed: _Record, new: Sequence[_Record] = (), gone: Sequence[_Record] = ()
    ) -> None:
        """Write these records as they stand now, all or none. Those that are `gone` go first."""
        deletions = [_place(record) for record in gone]
        inserts = {
            table: [_values(record) for record in new if type(record) is kind]
            for kind, table in _TABLES.items()
        }
        updates = defaultdict(list)
        for record in changed:
            table, key = _place(record)
            changes = {name: value for name, value in _values(record).items() if name not in key}
            updates[table].append(changes | {f"key_{name}": value for name, value in key.items()})

        def write(db: sa.Connection) -> None:
            for table, key in deletions:
                db.execute(table.delete().filter_by(**key))
            for table, rows in inserts.items():
                if rows:
                    db.execute(table.insert(), rows)
            for table, rows in updates.items():
                db.execute(_update(table), rows)

        await self._run(write)

    async def mark(self, *keys: str) -> SignedMark:
        """The highest spending mark that a site has sent under any of these keys."""
        marks = tables.marks.c
        query = sa.select(marks.signed).where(marks.key.in_(keys)).order_by(marks.counter.desc()).limit(1)
        return SignedMark.FromString(await self._run(lambda db: db.scalar(query)) or b"")

    async def raise_mark(self, key: str, signed: SignedMark) -> None:
        """A site's tasks run side by side, so a lower mark can arrive after a higher one."""
        marks, counter = tables.marks, min(signed.mark.counter, _LARGEST_INTEGER)
        if self._marked.get(key, -1) >= counter:
            return
        content = signed.SerializeToString()

        def write(db: sa.Connection) -> None:
            held = db.scalar(sa.select(marks.c.counter).filter_by(key=key))
            if held is None or held < counter:
                db.execute(marks.delete().filter_by(key=key))
                db.execute(marks.insert().values(key=key, counter=counter, signed=content))

        await self._run(write)
        self._marked[key] = counter

    async def check_writable(self) -> None:
        def write(db: sa.Connection) -> None:
            token = db.scalar(sa.select(tables.owner.c.token))
            db.execute(tables.owner.delete())
            db.execute(tables.owner.insert().values(token=token))

        await self._run(write)

    async def _rows(self, query: sa.Select[Any]) -> list[Any]:
        return await self._run(lambda db: [tuple(row) for row in db.execute(query)])

    async def _run(self, work: Callable[[sa.Connection], _Value]) -> _Value:
        def transact() -> _Value:
            try:
                with self._engine.begin() as db:
                    return work(db)
            except SQLAlchemyError as error:
                cause = database.cause(error)
                raise StoreError(f"The coordinator cannot use its database: {cause}.") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, transact)
