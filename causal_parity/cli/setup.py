"""The commands that set R up and show the product at work."""

from typing import Annotated

import typer


def demo() -> None:
    """Estimate two published effects in Python and in R, side by side."""
    from causal_parity.demo.show import run

    raise typer.Exit(0 if run() else 1)


def doctor() -> None:
    """Report which of R, rpy2 and the R packages are there. Exit status 1 if any is not."""
    import platform
    from importlib.metadata import distributions

    import rbridge
    from rbridge.locate import r_home
    from rbridge.wrappers import PACKAGES

    installed = {package.name.lower(): package.version for package in distributions()}
    print(f"{'Python':<14}{platform.python_version()}")
    for name in ("causal-parity", "numpy", "numba", "pandas", "scikit-learn", "rpy2"):
        print(f"{name:<14}{installed.get(name, 'missing')}")
    try:
        versions = rbridge.versions()
    except rbridge.RError as error:
        print(f"{'R':<14}unavailable\n\n{error}\nThe native estimators do not need it.")
        raise typer.Exit(1) from None
    print(f"{'R':<14}{versions['R']:<10}in {r_home()}")
    for name, purpose in PACKAGES.items():
        print(f"{name:<14}{versions[name] or 'missing':<10}for {purpose}")
    if None in versions.values():
        print("\nRun `causal-parity install-r` to install the missing packages.")
        raise typer.Exit(1)


def install_r(
    packages: Annotated[list[str] | None, typer.Argument(help="Default: all twins.")] = None,
) -> None:
    """Install the R packages that the bridge uses, from CRAN."""
    from rbridge.install import install
    from rbridge.wrappers import PACKAGES

    install(packages or list(PACKAGES))
    print("The R packages are installed.")
