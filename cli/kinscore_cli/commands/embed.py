"""`kinscore embed`: make the one encoder that all sites of a study use, and pin it in the schema."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kinscore_cli.commands.schema import Force, MappingFile, Out, load_mapping, refuse_to_replace, write

app = typer.Typer(help="Train, fetch or add the encoder for images and wide tables.", no_args_is_help=True)

SchemaFile = Annotated[Path, typer.Option("--schema", help="The schema in which to pin the encoder.")]
Weights = Annotated[Path, typer.Option(help="Write the weights here, to pass to every site.")]
Dimensions = Annotated[int, typer.Option(min=2, help="The size of an embedding.")]

_WEIGHTS = Path("encoder.safetensors")
_OUTSIDE_BUDGET = (
    "Train on public data only. Weights can reveal the rows that they were trained on, every site "
    "receives them, and no privacy budget covers them."
)


@app.command()
def train(
    files: Annotated[list[Path], typer.Argument(help="Public data, in any form that the schema reads.")],
    schema: SchemaFile,
    public: Annotated[
        bool, typer.Option("--public", help="State that the data is public, as every site gets the weights.")
    ] = False,
    weights: Weights = _WEIGHTS,
    dimensions: Dimensions = 32,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the data.")] = 20,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seeds the training.")] = 0,
    mapping: MappingFile = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Fit an autoencoder on public data. Private rows would be outside the privacy budget."""
    from rich.console import Console
    from rich.progress import Progress

    from kinscore.data.embed import pinning
    from kinscore.data.schema import Schema
    from kinscore.errors import InputError

    refuse_to_replace([weights, out], force)
    if not (public or (sys.stdin.isatty() and typer.confirm(f"{_OUTSIDE_BUDGET} Is it public?", err=True))):
        raise InputError(f"{_OUTSIDE_BUDGET} If this data is public, say so with --public.")
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Training", total=None)
        pinned, trained, kept = pinning.train(
            {str(file): file for file in files},
            Schema.load(schema),
            load_mapping(mapping),
            dimensions=dimensions,
            epochs=epochs,
            seed=seed,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    write(weights, trained)
    write(out, pinned.to_toml(comments={"embedding": _OUTSIDE_BUDGET}).encode())
    typer.echo(
        f"The encoder keeps {max(kept, 0):.0%} of the training data's variance. {_pass_on(weights)}", err=True
    )


@app.command()
def fetch(
    model: Annotated[str, typer.Argument(help="A timm model, such as resnet18.a1_in1k.")],
    schema: SchemaFile,
    file: Annotated[
        Path | None, typer.Option("--from", help="Take this safetensors file; download nothing.")
    ] = None,
    weights: Weights = _WEIGHTS,
    dimensions: Dimensions = 128,
    size: Annotated[int | None, typer.Option(min=8, help="The images' side, if not the model's own.")] = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Pin a pretrained backbone, from the model hub or from a local file."""
    from kinscore.data.embed import pinning
    from kinscore.data.schema import Schema

    refuse_to_replace([None if file else weights, out], force)
    pinned, fetched = pinning.pretrained(
        model, Schema.load(schema), file=file, dimensions=dimensions, size=size
    )
    if file is None:
        write(weights, fetched)
    write(out, pinned.to_toml().encode())
    typer.echo(_pass_on(file or weights), err=True)


@app.command()
def add(file: Annotated[Path, typer.Argument(help="A safetensors file.")]) -> None:
    """Keep weights on this machine, where any schema that pins their digest finds them."""
    from kinscore.data.embed import weights

    typer.echo(weights.add(weights.read(file)))


def _pass_on(weights: Path) -> str:
    return f"Give every site the schema and {weights}; each runs `kinscore embed add {weights.name}`."
