"""`causal-parity study`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def study(
    file: Annotated[Path, typer.Argument(help="The study, in TOML.")],
    store: Annotated[
        Path | None, typer.Option(help="Where draws are kept. Default: FILE, ending in .sqlite.")
    ] = None,
    n_jobs: Annotated[int | None, typer.Option(help="Processes. Default: one per core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    format: Annotated[Format, typer.Option(help="How to print the results.")] = Format.TABLE,
    plots: Annotated[Path | None, typer.Option(help="A folder for a plot of each measure.")] = None,
) -> None:
    """Run a Monte Carlo study, or go on with one that was stopped."""
    from causal_parity.cli.study_file import read_study
    from causal_parity.reports.escape import spreadsheet
    from causal_parity.studies.result import SHOWN

    kept = store or file.with_suffix(".sqlite")
    result = read_study(file).run(kept, n_jobs=n_jobs, client=scheduler)
    if format == Format.CSV:
        safe = result.table.map(lambda cell: spreadsheet(cell) if isinstance(cell, str) else cell)
        print(safe.to_csv(index=False), end="")
    elif format == Format.JSON:
        print(result.table.to_json(orient="records", double_precision=15, indent=1))
    else:
        print(result.summary())
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        for measure in SHOWN:
            result.plot(measure).figure.savefig(plots / f"{measure}.png", dpi=150)  # type: ignore[union-attr]
