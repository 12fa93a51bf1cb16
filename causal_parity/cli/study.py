"""`causal-parity study`."""

import json
import math
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = auto()
    CSV = auto()
    JSON = auto()


def study(
    file: Annotated[Path, typer.Argument(help="The study, in TOML.")],
    store: Annotated[
        Path | None, typer.Option(help="Where draws are kept. Default: FILE, ending in .sqlite.")
    ] = None,
    n_jobs: Annotated[int | None, typer.Option(help="Processes. Default: one per core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    format: Annotated[
        Format, typer.Option(help="How to print the results.", case_sensitive=False)
    ] = Format.TABLE,
    plots: Annotated[Path | None, typer.Option(help="A folder for a plot of each measure.")] = None,
) -> None:
    """Run a Monte Carlo study, or go on with one that was stopped."""
    from causal_parity.cli.study_file import read_study
    from causal_parity.reports import escape
    from causal_parity.studies.result import SHOWN
    from pyimpl.extras import require

    planned = read_study(file)
    if plots:
        require("matplotlib", "plot", "--plots")
        plots.mkdir(parents=True, exist_ok=True)
    result = planned.run(store or file.with_suffix(".sqlite"), n_jobs=n_jobs, client=scheduler)
    if format == Format.CSV:
        print(result.table.map(escape.spreadsheet).to_csv(index=False, lineterminator="\n"), end="")
    elif format == Format.JSON:
        cells = result.table.astype(object).replace({math.nan: None, math.inf: None})
        print(json.dumps(cells.to_dict("records"), indent=2))
    else:
        print(escape.terminal(result.summary()))
    if plots:
        for measure in SHOWN:
            result.plot(measure).figure.savefig(plots / f"{measure}.png", dpi=150)  # type: ignore[union-attr]
