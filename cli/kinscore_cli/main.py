"""The command's entry point. Exit status: 0 done, 1 failed, 2 bad input."""

import io
import os
import sys
from typing import Annotated

import typer

from kinscore_cli.commands import (
    cluster,
    coordinator,
    embed,
    federation,
    model,
    operator,
    schema,
    score,
    site,
    study,
)

# Plain help starts faster than Rich's, and a traceback's locals could show rows.
app = typer.Typer(
    help="Score how alike several sites' data is, while the rows stay at each site.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(score.demo)
app.command()(score.compare)
app.command()(score.simulate)
app.command()(model.predict)
app.command()(model.validate)
site.app.command("model")(model.site_model)
for _group in (schema, embed, federation, site, coordinator, cluster, operator, study):
    app.add_typer(_group.app, name=_group.__name__.rpartition(".")[2], no_args_is_help=True)
_NEED_POSIX = ("demo", "simulate", "federation", "site", "coordinator", "cluster")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"kinscore {version('kinscore')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    if context.invoked_subcommand in _NEED_POSIX:
        try:
            import fcntl  # noqa: F401
        except ImportError:
            _fail(
                f"`kinscore {context.invoked_subcommand}` needs file locks and signals that Windows lacks. "
                "Run it on Linux, under WSL or in the container image.",
                1,
            )


def main() -> None:
    from kinscore.errors import InputError, KinscoreError, not_text

    # Work runs side by side in pairs and processes, and BLAS threads would only contend with that.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and TOML are UTF-8 in any locale. A terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        app(prog_name="kinscore")
    except KinscoreError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        _fail(str(not_text(error)), 2)
    except RuntimeWarning as warning:
        if "rtcompat" not in str(warning):
            raise
        _fail(
            "This processor lacks instructions, such as AVX2, that the usual build of Polars needs. "
            'Install the build for older processors: pip install "polars[rtcompat]"',
            1,
        )
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)


def _fail(message: str, status: int) -> None:
    from kinscore.text import plain

    print("Error:", "\n".join(map(plain, message.splitlines())), file=sys.stderr)
    sys.exit(status)
