"""What the authority remembers beside its roster: where the coordinator is, and whom it has invited."""

from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, Field

from kinscore_wire.joining.invitation import InvitedRole
from kinscore_wire.link.tls import Address, Proxy
from kinscore_wire.program import files

_REGISTER = "register.json"


class Invited(BaseModel):
    name: str
    role: InvitedRole
    expires: AwareDatetime
    secret: str = Field(repr=False)
    used_by: str | None = None
    """The fingerprint of the key that it admitted."""


class Register(BaseModel):
    format: Literal[1] = 1
    coordinator: Address | None = None
    proxy: Proxy | None = None
    signed_schema: str = ""
    invitations: dict[str, Invited] = {}
    """By id. A name has at most one."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / _REGISTER
        return files.read_json(path, cls) if path.exists() else cls()

    def save(self, folder: Path) -> None:
        files.write_private(folder / _REGISTER, self.model_dump_json(indent=1).encode())

    def cancel(self, name: str) -> bool:
        """Forget the invitation of `name`, and say whether there was one."""
        before = len(self.invitations)
        self.invitations = {key: other for key, other in self.invitations.items() if other.name != name}
        return len(self.invitations) < before
