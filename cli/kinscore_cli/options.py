"""Options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Option


class PrivateMode(enum.StrEnum):
    masked = "masked"
    blind = "blind"


class SampleKind(enum.StrEnum):
    stand_in = "stand-in"
    real = "real"


class Solver(enum.StrEnum):
    fast = "fast"
    exact = "exact"


HERE = Path()

Folder = Annotated[Path, Option("--dir", envvar="KINSCORE_DIR", help="The folder with this party's files.")]
Credential = Annotated[
    Path | None, Option("--credential", help="Install the authority's answer, a first or a renewed one.")
]
CoordinatorAddress = Annotated[
    str, Option("--coordinator", metavar="HOST:PORT", help="Where the coordinator is.")
]
Proxy = Annotated[str | None, Option("--proxy", metavar="URL", help="An HTTP CONNECT proxy.")]
ByFolder = Annotated[
    bool, Option("--by-folder", help="This site has no network. Its letters travel in a folder.")
]

Time = Annotated[
    str | None,
    Option("--time", metavar="COL", help="How long each row was followed. --label then names the event."),
]
Horizon = Annotated[
    float | None,
    Option("--horizon", metavar="T", help="The event counts if it came by T, in --time's units."),
]

Mode = Annotated[
    PrivateMode, Option("--mode", help="blind hides the cosines from the coordinator, and is slower.")
]
Sample = Annotated[
    SampleKind | None,
    Option(
        "--sample",
        help="stand-in rows are drawn from noised statistics, so rho covers them. A federation uses real "
        "rows only if you give --sample real. `simulate` also does with --mode blind or --rho inf.",
    ),
]
Rho = Annotated[float, Option("--rho", help="Each site's zCDP budget for the whole study.")]
Rows = Annotated[int, Option("--rows", help="The size of each site's sample.")]
FeatureWeight = Annotated[float, Option("--feature-weight", help="The weight of features in the cost.")]
LabelWeight = Annotated[float, Option("--label-weight", help="The weight of labels in the cost.")]
Regularisation = Annotated[
    float,
    Option(help="Blurs the transport plan. The privacy budget is --rho."),
]
SolverChoice = Annotated[
    Solver, Option("--solver", help="exact is POT's network simplex, with no regulariser.")
]
Effort = Annotated[int, Option("--effort", help="The length of the blind solver's schedule, from 1 to 4.")]

Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Also write a page for a committee.")
]
Csv = Annotated[Path | None, Option("--csv", metavar="FILE.csv", help="Also write the pairs as CSV.")]
