"""The `migrate` command."""

from pathlib import Path
from typing import Annotated

import typer


def migrate(
    script: Annotated[Path, typer.Argument(help="The R script. It really runs.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="The script's own arguments, after --.")
    ] = None,
    treatment: Annotated[
        str | None, typer.Option(help="Also take the lm calls with this regressor.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier migration. Your files stay.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(help="Stop the script after so many seconds.")
    ] = None,
) -> None:
    """Run an R script, and write its Match, Matchby, DoubleML and bartc calls as Python.

    Exit status 1 if the script fails, or if a call neither agrees nor is explained.
    """
    from causal_parity import migration

    done = migration.migrate(
        script,
        out,
        treatment=treatment,
        arguments=arguments or (),
        overwrite=overwrite,
        timeout=timeout,
    )
    print(f"\n{done.summary()}")
    raise typer.Exit(0 if done.ok else 1)
