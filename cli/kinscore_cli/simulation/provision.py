"""Set up a whole federation in one folder, by the steps that its members would each take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from kinscore_coordinator.config import CoordinatorConfig, OperatorConfig, create_coordinator, create_operator
from kinscore_site import site
from kinscore_site.config import SiteConfig
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request
from kinscore_wire.pki.certificates import PartyRole
from kinscore_wire.program import files

_LIFETIME = timedelta(days=90)


@dataclass(frozen=True)
class Provisioner:
    folder: Path

    def coordinator(self, config: CoordinatorConfig) -> Path:
        Authority.create(self.folder / "authority", "simulation")
        folder = self.folder / "coordinator"
        self._sign(
            [create_coordinator(folder, self._free_name("coordinator"), ["127.0.0.1"], config)], "coordinator"
        )
        return folder

    def operator(self, address: str) -> Path:
        folder = self.folder / "operator"
        config = OperatorConfig(format=1, coordinator=address)
        self._sign([create_operator(folder, self._free_name("operator"), config)], "operator")
        return folder

    def sites(self, configs: Mapping[str, SiteConfig]) -> dict[str, Path]:
        """Last, so that each site's first roster names everyone."""
        before = len(list(self.folder.glob("site-*")))
        folders = {name: self.folder / f"site-{number}" for number, name in enumerate(configs, before)}
        self._sign([site.create(folders[name], name, config) for name, config in configs.items()], "site")
        return folders

    @staticmethod
    def _free_name(role: str) -> str:
        """A name that no file gives to a site."""
        return f"/{role}/"

    def _sign(self, requests: Sequence[Path], role: PartyRole) -> None:
        authority = Authority(self.folder / "authority")
        credentials = authority.sign(
            [Request.load(path) for path in requests], role, _LIFETIME, "this simulation"
        )
        for request, credential in zip(requests, credentials, strict=True):
            files.write_private(request.parent / identity.CREDENTIAL, credential.model_dump_json().encode())
