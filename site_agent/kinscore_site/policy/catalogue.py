"""The data sets that a site offers, opened when a study needs them."""

import functools
import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from kinscore.data.check import unsettled_repeats
from kinscore.data.dataset import open_dataset
from kinscore.data.form.guessing import naming_completion
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.source import QUERY_SECONDS, SqlSource, TimedPath, stamp
from kinscore.errors import InputError, RefusedError
from kinscore.rows import Dataset, Layout
from kinscore_site.config import Offer, SiteConfig
from kinscore_site.policy.terms import Terms
from kinscore_wire.program import files

_KEPT_OPEN = 4
_Key = tuple[Offer, str, str | None]
_Value = TypeVar("_Value")
Question = tuple[Offer, str, str]
"""An offer's query, with the schema's digest and the mapping under which its rows are read."""


@dataclass(frozen=True)
class Opened:
    dataset: Dataset
    snapshot: str
    """A digest of the source and the mapping, as the mapping decides what a row's place and values are."""

    @classmethod
    def of(cls, dataset: Dataset, mapping: SiteMapping) -> Self:
        reading = mapping.model_dump(mode="json", exclude={"weights", "cache"}, exclude_defaults=True)
        content = json.dumps([dataset.fingerprint, reading], sort_keys=True)
        return cls(dataset, hashlib.sha256(content.encode()).hexdigest())


@dataclass(eq=False)
class QueryRunningError(Exception):
    """Raised in place of waiting for a database."""

    question: Question
    answer: Future[Opened]


class _Narrowed(Offer):
    """An offer as one study reads it."""

    label: str
    drop: tuple[str, ...]


@functools.lru_cache(maxsize=16)
def _parse(
    content: bytes, origin: str, label: str = "", drop: tuple[str, ...] = ()
) -> tuple[Schema, str, Layout]:
    try:
        schema = Schema.from_toml(content.decode("utf-8-sig"), origin).narrowed(label, drop)
    except UnicodeDecodeError:
        raise InputError(f"{origin} is not UTF-8 text.") from None
    return schema, schema.digest(), schema.layout()


class Catalogue:
    """`open` is for one thread at a time."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._open: OrderedDict[_Key, Opened] = OrderedDict()
        self._latest: dict[Offer, tuple[object, _Key]] = {}
        self._answers: dict[Question, Opened] | None = None
        self._running: WeakValueDictionary[Question, Future[Opened]] = WeakValueDictionary()
        self.closing = Event()
        """Any thread may set this, to end a query that is running."""

    def schema(self, offer: Offer) -> Schema:
        return self._parsed(offer)[0]

    def layout(self, offer: Offer) -> Layout:
        return self._parsed(offer)[2]

    def mapping(self, offer: Offer) -> SiteMapping:
        return SiteMapping.load(self._folder / offer.mapping) if offer.mapping else SiteMapping()

    def find(self, config: SiteConfig, terms: Terms) -> Offer:
        if terms.dataset and terms.dataset not in config.datasets:
            raise RefusedError(f"This site offers no data set named {terms.dataset}.")
        offers = [config.datasets[terms.dataset]] if terms.dataset else list(config.datasets.values())
        is_narrowed = bool(terms.label or terms.drop)
        matching = [
            offer
            for offer in offers
            if (
                terms.is_under(self.schema(offer))
                if is_narrowed
                else self._parsed(offer)[1] == terms.schema_digest
            )
        ]
        if not matching:
            raise RefusedError(
                f"This site offers no such data set under the schema {terms.schema_digest[:12]}."
            )
        if len(matching) > 1:
            raise RefusedError(
                "This site offers several data sets under that schema. Name one with --dataset."
            )
        offer = matching[0]
        if self.schema(offer).cohort and terms.settings.sample == "real" and not config.policy.simulation:
            raise RefusedError(
                "A sample of real rows would show exactly how many people the cohort has. Use stand-ins."
            )
        if not is_narrowed:
            return offer
        return _Narrowed(**offer.model_dump(by_alias=True), label=terms.label, drop=terms.drop)

    def open(self, offer: Offer, *, refresh: bool = False, snapshot: str | None = None) -> Opened:
        """The data as `snapshot`, if that is still open, and otherwise as it is now.

        A changed file is read again. A folder or a query cannot show a change, and needs `refresh`.
        """
        schema, digest, _ = self._parsed(offer)
        if (key := (offer, digest, snapshot)) not in self._open:
            mapping, source = self.mapping(offer), self.source(offer)
            version = _version(source.path) if isinstance(source, TimedPath) else None
            state = (digest, version, mapping)
            seen, key = self._latest.get(offer, (None, key))
            if seen != state or key not in self._open or (refresh and version is None):
                opened = self._read(offer, source, schema, mapping)
                key = (offer, digest, opened.snapshot)
                self._open[key], self._latest[offer] = opened, (state, key)
        self._open.move_to_end(key)
        while len(self._open) > _KEPT_OPEN:
            self._open.popitem(last=False)
        return self._open[key]

    def expect_change(self, offer: Offer) -> None:
        """Have the next `open` read a folder or a query again, and read nothing now."""
        if not (offer.path and (self._folder / offer.path).is_file()):
            self._latest.pop(offer, None)

    def without_waiting(self, work: Callable[[], _Value], answers: dict[Question, Opened]) -> _Value:
        """Do work that may `open` data. A query that `answers` lacks is started, and ends the work early.

        Call again with its answer. The work then runs from its start, so that no other comes between its
        checks and what it writes.
        """
        self._answers = answers
        try:
            return work()
        finally:
            self._answers = None

    def source(self, offer: Offer) -> TimedPath | SqlSource:
        limits = offer.query_seconds or QUERY_SECONDS, self.closing
        if offer.path:
            return TimedPath(self._folder / offer.path, *limits)
        return SqlSource(str(offer.url), str(offer.query), *limits)

    def _read(
        self, offer: Offer, source: TimedPath | SqlSource, schema: Schema, mapping: SiteMapping
    ) -> Opened:
        def read() -> Opened:
            with naming_completion(self._name, source, schema, mapping):
                dataset = open_dataset(self._name, source, schema, mapping, private=True)
            # Under the whole schema: rows that a study's few columns make alike are no repeats.
            whole = self._parsed(offer, narrowed=False)[0]
            is_stated = mapping.identifier is not None or whole.identifier
            if not is_stated and (faults := unsettled_repeats(self._name, source, whole, mapping)):
                raise InputError("\n".join(faults))
            return Opened.of(dataset, mapping)

        if self._answers is None or offer.path:
            return read()
        question = offer, schema.digest(), mapping.model_dump_json()
        if question in self._answers:
            return self._answers[question]
        answer = self._running.get(question)
        if answer is None or answer.done():
            answer = self._running[question] = _in_background(read)
        raise QueryRunningError(question, answer)

    def _parsed(self, offer: Offer, *, narrowed: bool = True) -> tuple[Schema, str, Layout]:
        path = self._folder / offer.schema_path
        narrowing = (offer.label, offer.drop) if narrowed and isinstance(offer, _Narrowed) else ()
        return _parse(files.read(path), str(path), *narrowing)


def _in_background(read: Callable[[], Opened]) -> Future[Opened]:
    answer = Future[Opened]()
    answer.set_running_or_notify_cancel()  # Tasks share it, so one that is cancelled must not cancel it.

    def run() -> None:
        try:
            answer.set_result(read())
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=run, name="query").start()
    return answer


def _version(path: Path) -> object:
    """A SQLite file's latest rows may stand in its log alone."""
    if not path.is_file():
        return None
    return stamp(path), path.stat().st_ctime_ns, stamp(Path(f"{path.resolve()}-wal"))
