"""One study on a throwaway federation. This process opens no site's file: it acts as the operator."""

import asyncio
import gc
import importlib
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path

from kinscore.api.reading import DRAFTED, taken_checks, taken_form, taken_guesses
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.mapping import SiteMapping
from kinscore.data.pace import Pace, refuse_other_units
from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore.limits import MAX_SITES
from kinscore.privacy import noise
from kinscore.result import Result, StudyWarning
from kinscore.settings import Settings
from kinscore.study.modes import expected_traffic
from kinscore.study.own_view import with_sites
from kinscore_cli.output import Advance, remark
from kinscore_cli.simulation.processes import Child, nursery
from kinscore_cli.simulation.provision import Provisioner
from kinscore_cli.waiting import stage
from kinscore_coordinator import Client, StudyStatus
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.server import serve
from kinscore_coordinator.workers.executor import cores
from kinscore_site.agent import Agent
from kinscore_site.config import Offer, Policy, SiteConfig
from kinscore_site.site import Site
from kinscore_site.study.own_view import own_result
from kinscore_wire.pki.certificates import check_name
from kinscore_wire.program.service import log_as_json

_DATASET = "data"
_DEADLINE_SECONDS = 6 * 3600.0
_OWN_PROCESSES = 4
"""More sites than this, and than there are cores, share processes: each costs memory, and time to warm up."""
_LOADED_LATE = (
    "numpy.ma",
    "numpy.random",
    "scipy.optimize",
    "sklearn.linear_model",
    "sklearn.metrics",
    "clevercsv",
    "kinscore.data.match.units",
    "opendp.measurements",
    "kinscore.data.sources.grids.delimited",
    "cryptography.hazmat.backends.openssl",
)
"""Every agent would load these on first use. Loaded before the fork, they are paid for once."""
# Whoever runs a simulation holds all the files, so nothing needs to be withheld or rationed.
_POLICY = Policy(
    samples=("stand-in", "real"),
    approval="automatic",
    max_rho_per_study=math.inf,
    max_rho_total=math.inf,
    max_rows_exposed=10**9,
    max_results=10**9,
    min_rows=1,
    max_altered_share=1,
    show_columns=True,
    show_class_mix=True,
    simulation=True,
)


@dataclass(frozen=True)
class Simulation:
    sites: Mapping[str, Path]
    settings: Settings
    label: str | None = None
    no_label: bool = False
    schema: Path | None = None
    drop: tuple[str, ...] = ()
    mappings: Mapping[str, Path] = field(default_factory=dict)
    verbose: bool = False
    time: str | None = None
    horizon: float | None = None

    def run(self, advance: Advance) -> tuple[Result, StudyStatus]:
        schema = self._check()
        for module in _LOADED_LATE:
            importlib.import_module(module)
        # OpenDP loads the rest of itself with its first mechanism. This draws no noise.
        noise.measurement(1.0).map(1.0)
        # Otherwise each child's collector would touch, and so copy, every page that it shares with us.
        gc.freeze()
        with nursery() as parent:
            coordinator = parent.start("the coordinator", self._coordinator)
            names, count = list(self.sites), min(len(self.sites), max(cores(), _OWN_PROCESSES))
            hosts = [
                parent.start(", ".join(names[at::count]), partial(self._agents, names[at::count], schema))
                for at in range(count)
            ]
            agents = dict(zip(names, cycle(hosts)))
            provisioner = Provisioner(parent.folder)
            config = CoordinatorConfig(format=1, listen="127.0.0.1:0", deadline_seconds=_DEADLINE_SECONDS)
            coordinator.send(provisioner.coordinator(config))
            warnings: list[StudyWarning] = []
            surveys = {name: agent.receive() for name, agent in agents.items()}
            if schema is None:
                schema, notes = draft(list(surveys.values()), shared=math.isfinite(self.settings.rho))
                warnings += [DRAFTED, *taken_guesses(list(surveys.values()), notes)]
                mappings = {name: notes.mapping(site) for name, site in surveys.items()}
            else:
                warnings += (warning for _, taken in surveys.values() for warning in taken)
                mappings = {name: mapping for name, (mapping, _) in surveys.items()}
                # Whoever simulates holds all the files, so a draft reaches no one else.
                warnings += taken_checks(schema, agents)
                schema = schema.as_reviewed()
            pairs = math.comb(len(agents), 2)
            remark(expected_traffic(schema.layout(), self.settings, pairs))
            address = f"127.0.0.1:{coordinator.receive()}"
            operator = provisioner.operator(address)
            warnings += self._start_agents(provisioner, agents, schema, mappings, address, advance)

            def watch(status: StudyStatus) -> None:
                parent.check()
                advance(stage(status), status.pairs_done, pairs)

            with Client(operator) as client:
                study = client.submit(
                    schema, sites=list(agents), **self.settings.model_dump(exclude={"forecast"})
                ).id
                status, result = client.wait(study, progress=watch), client.result(study)
            if status.state == "done":
                for agent in agents.values():
                    agent.send(study)
                result = with_sites(result, (agent.receive() for agent in agents.values()))
        sites = tuple(site.replace(snapshot=None) for site in result.sites)
        return result.replace(study=None, sites=sites).warned(before=warnings), status

    def _check(self) -> Schema | None:
        """What can be refused before any process starts. Returns the schema, if one was given."""
        if len(self.sites) > MAX_SITES:
            raise InputError(f"A study takes at most {MAX_SITES} sites, not {len(self.sites)}.")
        for name, path in self.sites.items():
            try:
                check_name(name)
            except InputError as error:
                raise InputError(f"{path}: {error} Rename the file.") from None
        if self.schema is None:
            return None
        return Schema.load(self.schema).narrowed(
            self.label, self.drop, self.no_label, self.time, self.horizon
        )

    def _start_agents(
        self,
        provisioner: Provisioner,
        agents: Mapping[str, Child],
        schema: Schema,
        mappings: Mapping[str, SiteMapping],
        address: str,
        advance: Advance,
    ) -> list[StudyWarning]:
        schema_path = provisioner.folder / "schema.toml"
        schema_path.write_text(schema.to_toml(), encoding="utf-8")
        configs = {}
        for at, (name, path) in enumerate(self.sites.items()):
            mapping = provisioner.folder / f"mapping-{at}.toml"
            mapping.write_text(mappings[name].to_toml(), encoding="utf-8")
            offer = Offer(schema=schema_path, path=path.absolute(), mapping=mapping)
            configs[name] = SiteConfig(
                format=1,
                coordinator=address,
                deadline_seconds=_DEADLINE_SECONDS,
                policy=_POLICY,
                datasets={_DATASET: offer},
            )
        for name, folder in provisioner.sites(configs).items():
            agents[name].send(folder)
        warnings: list[StudyWarning] = []
        paces = []
        for done, (name, agent) in enumerate(agents.items(), 1):
            path, (found, pace) = self.sites[name], agent.receive()
            paces.append(pace)
            texts = (text.replace(str(path.absolute()), str(path)) for text in found)
            warnings += (StudyWarning(code="data", sites=(name,), text=text) for text in texts)
            advance("Reading", done, len(agents))
        refuse_other_units(paces, schema)
        return warnings

    def _set_up_logs(self) -> None:
        if self.verbose:
            log_as_json()
        else:
            logging.disable()

    def _coordinator(self, pipe: Connection) -> None:
        self._set_up_logs()
        asyncio.run(serve(pipe.recv(), pipe.send))

    def _agents(self, names: Sequence[str], schema: Schema | None, pipe: Connection) -> None:
        """What each administrator would do by hand: draft, check the file, run the agent, read the result.

        At each stage it takes one message for each of these sites, or sends one, in their order.
        """
        self._set_up_logs()
        for name in names:
            pipe.send(self._survey(name, schema))
        sites = [Site(pipe.recv()) for _ in names]
        agents = [Agent(site) for site in sites]
        for site, agent in zip(sites, agents, strict=True):
            catalogue, offer = agent.tasks.catalogue, site.config.datasets[_DATASET]
            dataset = catalogue.open(offer).dataset
            pipe.send((dataset.warnings, Pace.of(dataset, catalogue.schema(offer), catalogue.mapping(offer))))

        async def take_part() -> None:
            """Until the parent names the study that has ended. An error of an agent's is raised here."""
            running = asyncio.gather(*(agent.run() for agent in agents))
            loop = asyncio.get_running_loop()
            loop.add_reader(pipe.fileno(), lambda: (loop.remove_reader(pipe.fileno()), running.cancel()))
            with suppress(asyncio.CancelledError):
                await running

        asyncio.run(take_part())
        shared = None
        for site, agent, study in zip(sites, agents, [pipe.recv() for _ in names], strict=True):
            result = own_result(site, study, agent.tasks.catalogue, shared)
            own = next(each for each in result.sites if each.name == site.name)
            shared = shared or own.shared_model
            pipe.send(own)

    def _survey(self, name: str, schema: Schema | None) -> object:
        mapping = SiteMapping.load(self.mappings[name]) if name in self.mappings else None
        if schema is not None:
            return taken_form(name, self.sites[name], schema, mapping, private=True)
        return profile(
            name,
            self.sites[name],
            mapping=mapping,
            label=self.label,
            drop=self.drop,
            no_label=self.no_label,
            time=self.time,
            horizon=self.horizon,
        )
