#!/usr/bin/env python3
"""Run a private study of your own files in containers, a site for each file or folder in FOLDER.

It needs Docker with Compose, and no install of kinscore. Each site's container gets a copy of its own file
alone. The report and the result are left in --out, and the containers and their volumes are removed.
"""

from __future__ import annotations

import argparse
import copy
import json
import secrets
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TEMPLATE = Path(__file__).resolve().with_name("compose.yaml")
TEMPLATE_SITES = ("ashby", "brook", "cedar")
RESULTS = ("report.html", "result.json")
DRAFT_OPTIONS = ("label", "time", "horizon")
STUDY_OPTIONS = ("mode", "sample", "rho", "rows", "focus")
# Whoever runs a simulation holds all the files, so nothing needs to be withheld or rationed.
OPEN_POLICY = (
    r"s/^(show_columns|show_class_mix|simulation) = .*/\1 = true/; "
    r"s/^(max_rho_per_study|max_rho_total) = .*/\1 = inf/; "
    r"s/^(max_rows_exposed|max_results) = .*/\1 = 1000000000/; "
    r's/^samples = .*/samples = ["stand-in", "real"]/; '
    r"s/^(min_rows|max_altered_share) = .*/\1 = 1/"
)
# Nobody can be asked, so the schema's safe guesses are taken, and told. `study submit` refuses any other.
TAKE_GUESSES = """\
grep '^check = ' /exchange/schema.toml | grep -v 'Nothing is scored until' >>/exchange/guesses || true
grep -vxFf /exchange/guesses /exchange/schema.toml >/tmp/settled
cp /tmp/settled /exchange/schema.toml"""


@dataclass(frozen=True)
class Site:
    service: str
    name: str
    path: Path
    mapping: Path | None


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--out", type=Path, default=Path("kinscore-simulation"), help="default: %(default)s")
    parser.add_argument("--keep", action="store_true", help="leave the federation running")
    parser.add_argument("--schema", type=Path, help="without it, the sites draft one")
    parser.add_argument("--mapping", action="append", default=[], metavar="SITE=FILE", help="repeatable")
    drafting = parser.add_argument_group("without --schema, as in `kinscore schema draft`")
    for name in DRAFT_OPTIONS:
        drafting.add_argument(f"--{name}")
    drafting.add_argument("--no-label", action="store_true")
    drafting.add_argument("--drop", action="append", default=[], metavar="COL")
    study = parser.add_argument_group("as in `kinscore study submit`")
    for name in STUDY_OPTIONS:
        study.add_argument(f"--{name}")
    return parser


def given(options: argparse.Namespace, names: tuple[str, ...]) -> list[str]:
    return [f"--{name}={value}" for name in names if (value := getattr(options, name)) is not None]


def draft_options(options: argparse.Namespace) -> list[str]:
    drops = [f"--drop={column}" for column in options.drop]
    return given(options, DRAFT_OPTIONS) + drops + ["--no-label"] * options.no_label


def find_sites(options: argparse.Namespace) -> list[Site]:
    """Raises ValueError or OSError for what is wrong with the options, before any container starts."""
    if bool(options.schema) == bool(draft_options(options)):
        raise ValueError("Give either --schema, or --label or --no-label for a drafted one.")
    mappings = {site: Path(file) for site, _, file in (text.partition("=") for text in options.mapping)}
    documents = [*mappings.values(), *filter(None, [options.schema])]
    for document in documents:
        if not document.is_file():
            raise ValueError(f"{document} is not a file.")
    not_sites = {path.resolve() for path in (options.out, *documents)}
    paths = sorted(
        path
        for path in options.folder.iterdir()
        if not path.name.startswith(".") and path.suffix != ".md" and path.resolve() not in not_sites
    )
    if len(paths) < 2:
        raise ValueError(f"{options.folder} needs a file for each of at least two sites.")
    names = [path.name if path.is_dir() else path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [path.name for path in paths]
    if unknown := sorted(set(mappings) - set(names)):
        raise ValueError(f"--mapping names {unknown[0]}, but the sites are {', '.join(names)}.")
    return [
        Site(f"site-{number}", name, paths[number - 1], mappings.get(name))
        for number, name in enumerate(names, 1)
    ]


def script(*lines: str) -> list[str]:
    """Compose would read a dollar sign as one of its own variables."""
    return ["\n".join(lines).replace("$", "$$")]


def site_set_up(site: Site, options: argparse.Namespace) -> list[str]:
    data, mapping = f"data/{site.path.name}", ["--mapping", "mapping.toml"] * bool(site.mapping)
    draft = ["kinscore", "schema", "draft", data, *mapping, *draft_options(options)]
    init = ["kinscore", "site", "init", "--coordinator", "coordinator:7443", "--automatic", "--data", data]
    return script(
        "if [ ! -e key.pem ]; then",
        "" if options.schema else f"{shlex.join(draft)} --out schema.toml",
        f"cp schema.toml /exchange/{site.service}.draft.toml",
        "[ ! -e schema.mapping.toml ] || mv schema.mapping.toml mapping.toml",
        "[ ! -e mapping.toml ] || mapping='--mapping mapping.toml'",
        f"{shlex.join(init)} ${{mapping:-}} {shlex.join(['--schema', 'schema.toml', '--', site.name])}",
        shlex.join(["sed", "-i", "-E", OPEN_POLICY, "site.toml"]),
        "fi",
        f"cp request.csr /exchange/{site.service}.csr",
    )


def project_for(sites: list[Site], options: argparse.Namespace) -> dict[str, Any]:
    """compose.yaml, with these sites in place of its own."""
    name = f"kinscore-{secrets.token_hex(4)}"
    compose = ["docker", "compose", "-p", name, "-f", str(TEMPLATE), "--profile", "cluster"]
    project: dict[str, Any] = json.loads(subprocess.check_output([*compose, "config", "--format", "json"]))
    services, first = project["services"], TEMPLATE_SITES[0]
    for service in services.values():
        # `config` writes a limit of 0 in a form that Compose cannot read back.
        service["ulimits"]["core"] = 0

    # Every site here has a network.
    del services["dale"], services["dale-init"], project["volumes"]["dale"]
    del services["study"]["depends_on"]["dale"], services["authority"]["depends_on"]["dale-init"]

    def replace_sites(table: dict[str, Any], suffix: str = "") -> None:
        model = table[first + suffix]
        for old in TEMPLATE_SITES:
            del table[old + suffix]
        table.update({site.service + suffix: copy.deepcopy(model) for site in sites})

    for table in (services, services["authority"]["depends_on"]):
        replace_sites(table, "-init")
    for table in (services, services["study"]["depends_on"], services["coordinator"]["networks"]):
        replace_sites(table)
    for kind in ("networks", "volumes"):
        replace_sites(project[kind])
        for site in sites:
            del project[kind][site.service]["name"]
    for site in sites:
        init, agent = services[f"{site.service}-init"], services[site.service]
        for service in (init, agent):
            service["environment"]["SITE"] = service["volumes"][0]["source"] = site.service
        init["command"], agent["networks"] = site_set_up(site, options), [site.service]
    sign, shell, *_ = services["authority"]["command"]
    if options.schema:
        sign = f"cp /exchange/{sites[0].service}.draft.toml /exchange/schema.toml\n{sign}"
    sign = f"{sign}\n{TAKE_GUESSES}"
    services["authority"]["command"] = [sign, shell, *(f"/exchange/{site.service}.csr" for site in sites)]
    terms = shlex.join(given(options, STUDY_OPTIONS))
    submit = f"kinscore study submit --schema /exchange/schema.toml --request-id first --wait {terms}"
    services["study"]["command"] = script(
        "cp /exchange/operator.credential.json credential.json",
        "sed 's/^check = /A guess was taken: /' /exchange/guesses >&2",
        "kinscore operator publish /exchange/roster.json >/dev/null",
        f"{submit} --report report.html || status=$?",
        f"[ ! -e report.html ] || {submit} --json >result.json 2>/dev/null",
        "exit ${status:-0}",
    )
    return project


def private(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o700 if entry.isdir() else 0o600
    return entry


def copy_in(compose: list[str], site: Site, schema: Path | None) -> None:
    """As a stream, since the container's user may have no right to read the host's files."""
    files = {f"data/{site.path.name}": site.path, "mapping.toml": site.mapping, "schema.toml": schema}
    with tempfile.TemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
            for name, path in files.items():
                if path:
                    archive.add(path, name, filter=private)
        stream.seek(0)
        unpack = ["run", "--rm", "-T", f"{site.service}-init", "tar -x --no-same-owner"]
        subprocess.run([*compose, *unpack], stdin=stream, check=True)


def run_study(compose: list[str], sites: list[Site], options: argparse.Namespace) -> int:
    subprocess.run([*compose, "build"], stdout=sys.stderr, check=True)
    for site in sites:
        copy_in(compose, site, options.schema)
    if subprocess.run(
        [*compose, "up", "--no-build", "--detach", *(site.service for site in sites)]
    ).returncode:
        subprocess.run([*compose, "logs", "--tail", "5"], stdout=sys.stderr)
        return 1
    status = subprocess.run([*compose, "run", "--rm", "-T", "--no-deps", "study"]).returncode
    for site in sites if status else ():
        # A site tells the coordinator only that it cannot read its data.
        print(f"{site.name}:", file=sys.stderr)
        check = ["exec", "-T", site.service, "kinscore", "site", "check"]
        subprocess.run([*compose, *check], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    for name in RESULTS:
        fetch = ["run", "--rm", "-T", "operator-init", f"[ ! -e {name} ] || cat {name}"]
        if content := subprocess.check_output([*compose, *fetch], stdin=subprocess.DEVNULL):
            (options.out / name).write_bytes(content)
            print(f"Wrote {options.out / name}.", file=sys.stderr)
    return status


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    file = options.out / "compose.json"
    try:
        sites = find_sites(options)
        if any((options.out / name).exists() for name in (*RESULTS, file.name)):
            raise ValueError(f"{options.out} holds an earlier simulation. Give another --out.")
        project = project_for(sites, options)
        options.out.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(project, indent=1), encoding="utf-8")
    except (ValueError, OSError) as error:
        parser.error(str(error))
    except subprocess.CalledProcessError:
        parser.error("This needs Docker with Compose 2.20 or newer: see `docker compose version`.")
    # The name is given, so that a COMPOSE_PROJECT_NAME cannot point `down` at another project.
    compose = ["docker", "compose", "--progress", "quiet", "-p", project["name"], "-f", str(file)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(f"Building the image, and setting up {len(sites)} sites.", file=sys.stderr)
        return run_study(compose, sites, options)
    except OSError as error:
        parser.error(str(error))
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        return 1
    finally:
        down = [*compose, "down", "--volumes", "--remove-orphans"]
        if options.keep:
            print(f"To end the federation and delete its copies: {shlex.join(down)}", file=sys.stderr)
        elif subprocess.run(down).returncode == 0:
            file.unlink()


if __name__ == "__main__":
    sys.exit(main())
