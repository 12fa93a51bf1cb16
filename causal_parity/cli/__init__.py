"""The `causal-parity` command. Each subcommand imports its work late, so that help is quick."""

import sys
import warnings

import typer

from causal_parity.cli import setup

app = typer.Typer(
    help="Causal effect estimators in Python, checked against R.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(setup.demo)
app.command()(setup.doctor)
app.command()(setup.install_r)


def main() -> None:
    """Run the command. Bad input and R's failures end in one message and exit status 2."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except Exception as error:
        from pyimpl.errors import InputError
        from rbridge.errors import RError

        if not isinstance(error, InputError | RError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
