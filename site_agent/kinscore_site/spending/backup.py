"""A copy of a site's folder that is consistent, though its agent runs."""

import shutil
import tempfile
from pathlib import Path

from kinscore.errors import InputError
from kinscore_site.config import CONFIG
from kinscore_site.policy import peers, schemas
from kinscore_site.site import WITHDRAWN, Site, system_user
from kinscore_wire.joining.applying import PENDING
from kinscore_wire.pki import identity
from kinscore_wire.program.audit import AUDIT_HEAD, AUDIT_LOG

OWN_FILES = (
    *(identity.KEY, identity.REQUEST, identity.CREDENTIAL, identity.ROSTER, PENDING),
    *(CONFIG, WITHDRAWN, peers.APPROVED, schemas.PUBLISHED, schemas.DECIDED, AUDIT_LOG, AUDIT_HEAD),
)
"""Whatever else lies in a site's folder may hold patients' rows."""


def back_up(site: Site, target: Path) -> None:
    """`target` becomes a folder from which the agent can run. It appears whole or not at all."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists, and is never overwritten. Name a new or an empty folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    site.audit.record("backup made", by=system_user(), to=str(target.absolute()))
    scratch = Path(tempfile.mkdtemp(dir=target.parent, prefix=f".{target.name}."))
    try:
        # A payment reaches the log before the ledger notes that, so with the log held the two agree.
        with site.audit.held():
            for path in _files(site):
                (scratch / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(site.folder / path, scratch / path)
            site.ledger.copy_to(scratch)
        scratch.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _files(site: Site) -> set[Path]:
    """The agent's own files but the ledger, and the schemas and mappings in use that lie in its folder."""
    folder, offers = site.folder.resolve(), site.config.datasets.values()
    named = {(folder / p).resolve() for offer in offers for p in (offer.schema_path, offer.mapping) if p}
    paths = {*(folder / name for name in OWN_FILES), *named}
    return {path.relative_to(folder) for path in paths if path.is_file() and path.is_relative_to(folder)}
