"""Many studies and many sites: python -m benchmarks.scale [load] [SITES[xROWS] ...]"""

import asyncio
import logging
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import peak_resident_mb
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_site.agent import serve
from kinscore_wire.v1.letters_pb2 import Letter
from studies.real_sites import DATA
from tests import tampering
from tests.federation import COORDINATOR, PROCESSES, Federation, until


def gusto_sites(folder, count):
    """Sites of 1,000 rows, each drawn from one GUSTO region."""
    regions, files = [path.read_text().splitlines() for path in sorted((DATA / "gusto").glob("*.csv"))], {}
    for number in range(count):
        header, *rows = regions[number % len(regions)]
        path = files[f"site-{number}"] = Path(folder, f"{number}.csv")
        path.write_text("\n".join([header, *np.random.default_rng(number).choice(rows, 1000, replace=False)]))
    return files


def load():
    """20 studies at once on 8 sites, with the coordinator's and an agent's memory as the pairs finish."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Federation(folder, gusto_sites(folder, 8), label="day30") as fed,
    ):
        fed.start()
        watched = {name: psutil.Process(fed.processes[name].pid) for name in (COORDINATOR, "site-0")}
        start, samples = time.perf_counter(), []
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(lambda _: fed.submit(), range(20)))
        while True:
            studies = fed.client.studies()
            done = sum(study.pairs_done for study in studies)
            samples.append((done, *(process.memory_info().rss / 1e6 for process in watched.values())))
            if all(study.state != "running" for study in studies):
                break
            time.sleep(0.5)
        finished = sum(study.state == "done" for study in studies)
        print(f"{finished} of 20 studies finished, {done} pairs in {time.perf_counter() - start:.0f} s")
    table = np.array(samples)
    for column, name in enumerate(watched, 1):
        spans = [
            table[(low < table[:, 0]) & (table[:, 0] <= low + 112), column] for low in range(0, 560, 112)
        ]
        print(
            f"  {name}, median MB in each fifth of the pairs: "
            f"{', '.join(f'{np.median(x):.0f}' for x in spans)}"
        )


def _serve_all(folders):
    async def agents():
        await asyncio.gather(*map(serve, folders))

    logging.disable()
    asyncio.run(agents())


class Crowd:
    """A federation's agents, 16 to a process, so that hundreds fit on one machine."""

    def __init__(self, fed):
        folders = [folder for name, folder in fed.folders.items() if name != COORDINATOR]
        groups = (folders[start : start + 16] for start in range(0, len(folders), 16))
        self._fed, self._processes = fed, [PROCESSES.Process(target=_serve_all, args=(g,)) for g in groups]

    def __enter__(self):
        for process in self._processes:
            process.start()
        until(lambda: time.sleep(1) or len(self._fed.online() or ()) == len(self._fed.files), 1200)

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()


def _count_bytes(path):
    ask = Dispatcher.ask

    async def counting(self, site, study, letter):
        reply = await ask(self, site, study, letter)
        tampering.note(path, Letter.FromString(letter).address.subject.split()[0], len(letter) + len(reply))
        return reply

    Dispatcher.ask = counting


def one_study(count, rows=1000):
    """The bytes are those of every letter that the coordinator wrote or read."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Federation(folder, gusto_sites(folder, count), label="day30") as fed,
        Crowd(fed.start(COORDINATOR, tamper={COORDINATOR: partial(_count_bytes, Path(folder, "bytes"))})),
    ):
        coordinator, start = psutil.Process(fed.processes[COORDINATOR].pid), time.perf_counter()
        status = fed.wait(fed.submit(rows=rows), None)
        if status.state != "done":
            raise SystemExit(status.reason)
        seconds, result = time.perf_counter() - start, len(fed.client.result(status.id).to_json())
        moved, home = Counter(), fed.folders[COORDINATOR]
        for step, size in tampering.loaded(Path(folder, "bytes")):
            moved["results" if step == "deliver" else "steps"] += size
        print(
            f"{count} sites, samples of {rows} rows, {status.pairs} pairs: {seconds:.0f} s at a load of "
            f"{os.getloadavg()[0]:.1f}; the coordinator's CPU {sum(coordinator.cpu_times()[:2]):.0f} s, "
            f"its peak {peak_resident_mb(coordinator.pid)} MB\n"
            f"  for each site {moved['steps'] / count / 1e3:.0f} kB, "
            f"and {moved['results'] / count / 1e3:.0f} kB "
            f"with its result; database {(home / 'coordinator.sqlite').stat().st_size / 1e6:.0f} MB, "
            f"audit log {(home / 'audit.jsonl').stat().st_size / 1e6:.1f} MB, result {result / 1e6:.1f} MB",
            flush=True,
        )


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for part in sys.argv[1:] or ("load", "10", "100", "512x100"):
        load() if part == "load" else one_study(*map(int, part.split("x")))
