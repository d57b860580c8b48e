"""The running agent's tasks: a letter to answer, or a blind pair."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from kinscore_site.policy.catalogue import Catalogue, Opened, QueryRunningError, Question
from kinscore_site.policy.participation import agreed_terms
from kinscore_site.site import Site
from kinscore_site.study.answering import Answering
from kinscore_site.study.exchange import Exchange
from kinscore_site.study.failures import failure
from kinscore_site.study.pair import score_pair
from kinscore_site.study.releases import Releases
from kinscore_wire.letters.letter import parse
from kinscore_wire.link.channel import MAX_MESSAGE, Channel, InterruptionError, Message
from kinscore_wire.v1.letters_pb2 import Letter
from kinscore_wire.v1.site_pb2 import Done, Header, Task

_Value = TypeVar("_Value")


class Tasks:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.catalogue = Catalogue(site.folder, site.name)
        self._answering = Answering(site, self.catalogue, by_folder=False)
        self._reader = ThreadPoolExecutor(1, "reader")
        self.running = 0

    def close(self) -> None:
        self.catalogue.closing.set()
        self._reader.shutdown(wait=False, cancel_futures=True)

    async def read(self, work: Callable[[], _Value]) -> _Value:
        """On the one thread that reads data. Other tasks take their turns while this waits for a database."""
        loop, answers = asyncio.get_running_loop(), dict[Question, Opened]()
        while True:
            try:
                return await loop.run_in_executor(self._reader, self.catalogue.without_waiting, work, answers)
            except QueryRunningError as query:
                answers[query.question] = await asyncio.wrap_future(query.answer)

    async def answer(self, channel: Channel) -> bool:
        """Says whether the task was done. If not, messages for it may still be on their way."""
        self.running += 1
        try:
            return await self._answer(channel)
        finally:
            self.running -= 1

    async def _answer(self, channel: Channel) -> bool:
        task, channel.limit = Task(), MAX_MESSAGE
        try:
            message = await channel.receive()
            task = message.header.task
            last = await (
                self._pair(task, channel) if task.HasField("pair") else self._letter(message.payload)
            )
        except InterruptionError:
            raise
        except Exception as error:
            step = "pair" if task.HasField("pair") else "letter"
            last = Message(Header(failure=failure(self._site, task.study, step, error)))
        await channel.send(last)
        return last.body == "done"

    async def _letter(self, payload: bytes) -> Message:
        def work() -> bytes:
            answer = self._answering.answer(parse(Letter, payload))
            answer.log(self._site)
            return answer.letter.SerializeToString()

        return Message(Header(done=Done()), await self.read(work))

    async def _pair(self, task: Task, channel: Channel) -> Message:
        site = self._site
        terms = agreed_terms(site, task.study)
        with closing(Exchange(site, terms, task, channel)) as exchange:
            await score_pair(Releases(site, self.catalogue, terms), task, exchange)
        return Message(Header(done=Done()))
