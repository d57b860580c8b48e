"""What the keeper of the signing authority does."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from kinscore_cli.options import HERE, Folder, Proxy

if TYPE_CHECKING:
    from kinscore_wire.pki.authority import Authority

app = typer.Typer(help="Admit and remove the federation's members.")
Address = Annotated[
    str | None,
    Option(
        "--coordinator", metavar="HOST:PORT", help="Where members reach the coordinator. It is remembered."
    ),
]
SchemaFile = Annotated[
    Path | None, Option("--schema", help="The schema that the federation agreed on. It is remembered.")
]
Days = Annotated[int, Option("--days", min=1, max=3650, help="How long the certificates last.")]


class Role(enum.StrEnum):
    site = "site"
    operator = "operator"
    coordinator = "coordinator"


class InvitedRole(enum.StrEnum):
    site = "site"
    operator = "operator"


def _authority(
    folder: Path, coordinator: str | None = None, proxy: str | None = None, schema: Path | None = None
) -> "Authority":
    """The authority, after it has noted these options for later commands."""
    from kinscore.data.schema import Schema
    from kinscore_cli.output import from_options
    from kinscore_wire.joining import admitting
    from kinscore_wire.joining.register import Register
    from kinscore_wire.pki.authority import Authority

    authority, given = Authority(folder), from_options(Register, coordinator=coordinator, proxy=proxy or None)
    with authority.register() as register:
        register.coordinator = given.coordinator or register.coordinator
        register.proxy = register.proxy if proxy is None else given.proxy
        if schema:
            agreed = Schema.load(schema)
            agreed.refuse_draft(str(schema))
            admitting.set_schema(authority, agreed)
    return authority


@app.command()
def init(name: Annotated[str, Argument(help="The federation's name.")], folder: Folder = HERE) -> None:
    """Make the signing authority. Keep its folder off the coordinator's machine."""
    from kinscore_cli.output import say
    from kinscore_wire.pki.authority import Authority

    authority = Authority.create(folder, name)
    say(f"Made the authority of {name} in {folder}. Its key is {authority.fingerprint[:16]}.")


@app.command()
def invite(
    names: Annotated[list[str], Argument(metavar="NAME...", help="The new members' names.")],
    coordinator: Address = None,
    schema: SchemaFile = None,
    role: Annotated[InvitedRole, Option(help="The role that you grant.")] = InvitedRole.site,
    days: Annotated[int, Option(min=1, max=30, help="How long the invitations stay open.")] = 7,
    out: Annotated[Path, Option(exists=True, file_okay=False, help="Where to write them.")] = HERE,
    proxy: Proxy = None,
    folder: Folder = HERE,
) -> None:
    """Write NAME.invitation for each new member. Whoever holds that file can join under that name, once."""
    from datetime import UTC, datetime, timedelta
    from urllib.parse import quote

    from kinscore_cli.output import say
    from kinscore_wire.joining import admitting
    from kinscore_wire.pki.certificates import check_name

    stems = {
        name: "".join(c if c.isalnum() else quote(c, safe="") for c in check_name(name)) for name in names
    }
    paths = {name: out / f"{stem}.invitation" for name, stem in stems.items()}
    authority = _authority(folder, coordinator, proxy, schema)
    admitting.invite(authority, paths, role.value, timedelta(days))
    for name, path in paths.items():
        say(f"Wrote {path} for {name}, open until {datetime.now(UTC) + timedelta(days):%Y-%m-%d}.")
    say("Send each as you would a password, and not through the coordinator's host.")
    say(f"When the members have run `kinscore {role} join`, run `kinscore federation admit`.")


@app.command()
def admit(days: Days = 365, folder: Folder = HERE) -> None:
    """Sign the waiting requests that prove an invitation. Exits with 1 if it refuses any."""
    from datetime import UTC, datetime, timedelta

    from kinscore.errors import KinscoreError
    from kinscore_cli.output import say
    from kinscore_wire.joining import admitting, authority_calls

    authority = _authority(folder)
    applications, _ = authority_calls.fetch(authority)
    decisions = admitting.admit(authority, applications, timedelta(days))
    refusals = dict.fromkeys(f"{d.name} is refused. {d.refusal}" for d in decisions if d.refusal)
    for name, key in dict.fromkeys((d.name, d.key) for d in decisions if not d.refusal):
        say(f"Admitted {name} (key {key[:16]}).")
    if not decisions:
        say("No request waits.")
    with authority.register() as register:
        for invited in register.invitations.values():
            if not invited.used_by and invited.expires > datetime.now(UTC):
                say(f"The invitation of {invited.name} is open until {invited.expires:%Y-%m-%d}.")
    for refusal in refusals:
        say(refusal)
    authority_calls.publish(authority, decisions)
    if refusals:
        raise KinscoreError("Not every request was admitted.")


@app.command()
def publish(
    schema: SchemaFile = None, coordinator: Address = None, proxy: Proxy = None, folder: Folder = HERE
) -> None:
    """Hand the coordinator the roster, the credentials and the schema. A new schema waits for each site."""
    from kinscore_cli.output import say
    from kinscore_wire.joining import authority_calls

    say(f"Roster {authority_calls.publish(_authority(folder, coordinator, proxy, schema))} is in force.")
    if schema:
        say("A site offers its data under a new schema once it has run `kinscore site approve --schema`.")


@app.command()
def renew(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME...]", help="By default, every member.")
    ] = None,
    days: Days = 365,
    coordinator: Address = None,
    proxy: Proxy = None,
    folder: Folder = HERE,
) -> None:
    """Renew certificates through the coordinator. Keys and approvals stay, and nothing restarts."""
    from datetime import timedelta

    from kinscore.errors import KinscoreError
    from kinscore_cli.output import say
    from kinscore_wire.joining import admitting, authority_calls

    authority = _authority(folder, coordinator, proxy)
    names = list(dict.fromkeys(names or [member.name for member in authority.roster.members]))
    _, seen = authority_calls.fetch(authority)
    unknown = admitting.renew(authority, names, seen, timedelta(days))
    authority_calls.publish(authority)
    for holder in authority.certified():
        if holder.name in names:
            say(f"Renewed {holder.name} until {holder.expires:%Y-%m-%d}.")
    ends = authority.certificate.not_valid_after_utc
    say(f"No certificate outlasts the authority's own, which ends on {ends:%Y-%m-%d}.")
    if unknown:
        raise KinscoreError(
            f"Not renewed, as the coordinator has not yet seen their keys: {', '.join(unknown)}. "
            "Run this again once they have connected."
        )


@app.command()
def roll_over(folder: Folder = HERE) -> None:
    """Give the authority's own certificate another ten years. Its key stays, so every member goes on."""
    from kinscore_cli.output import say

    authority = _authority(folder)
    authority.roll_over()
    say(f"The authority's certificate now ends on {authority.certificate.not_valid_after_utc:%Y-%m-%d}.")
    say("Run `kinscore federation renew`, which brings it to the members.")


@app.command()
def sign(
    requests: Annotated[list[Path], Argument(metavar="REQUEST...", help="Requests that members sent you.")],
    role: Annotated[Role, Option(help="The role that you grant.")] = Role.site,
    run_by: Annotated[
        str | None, Option(help="Who runs this coordinator. Sites see it in their review.")
    ] = None,
    days: Days = 365,
    folder: Folder = HERE,
) -> None:
    """Admit or renew members by files, with no network.

    Each answer is written beside its request: request.csr gets credential.json, and any other NAME.csr gets
    NAME.credential.json. Sites that are signed together need not approve each other afterwards.
    """
    from datetime import timedelta

    from kinscore_cli.output import say
    from kinscore_wire.pki import identity
    from kinscore_wire.pki.authority import Authority, Request
    from kinscore_wire.pki.certificates import fingerprint

    asked = [Request.load(path) for path in requests]
    credentials = Authority(folder).sign(asked, role.value, timedelta(days), run_by)
    for path, request, credential in zip(requests, asked, credentials, strict=True):
        own_name = path.name == identity.REQUEST
        answer = path.with_name(identity.CREDENTIAL if own_name else f"{path.stem}.{identity.CREDENTIAL}")
        answer.write_text(credential.model_dump_json(indent=1), encoding="utf-8")
        hosts = "".join(f", host {host.value}" for host in request.hosts if role is Role.coordinator)
        say(
            f"Signed {request.name} ({role}, key {fingerprint(request.key)[:16]}{hosts}). Send back {answer}."
        )


@app.command()
def revoke(
    name: Annotated[str, Argument(help="A member of the roster, or one that is invited.")],
    publish: Annotated[
        Path | None, Option(metavar="OPERATOR_DIR", help="Publish the new roster at once, as this operator.")
    ] = None,
    folder: Folder = HERE,
) -> None:
    """Revoke a member's key. It takes effect, with no restart, when the coordinator has the new roster."""
    from kinscore_cli.output import say

    authority = _authority(folder)
    was_member = authority.roster.find(name)
    authority.revoke(name)
    if not was_member:
        say(f"Cancelled the invitation of {name}.")
        return
    say(f"Revoked {name} in {authority.roster_path}.")
    with authority.register() as register:
        knows_coordinator = register.coordinator
    if publish:
        from kinscore_cli.commands import operator

        operator.publish(authority.roster_path, publish)
    elif knows_coordinator:
        from kinscore_wire.joining import authority_calls

        say(f"Roster {authority_calls.publish(authority)} is in force.")
    else:
        say(
            "It is not in force yet: copy that file into the coordinator's folder, "
            "or `kinscore operator publish` it."
        )
