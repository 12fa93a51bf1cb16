"""The `causal-parity` command. Each subcommand imports its work late, so that help is quick."""

import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand

from causal_parity.cli import arguments, methods, migrate, setup, study
from causal_parity.reports.escape import terminal
from pyimpl.errors import InputError

BAD_INPUT, FAULT = 2, 3  # exit statuses; 1 is for a verdict
# The library's messages give their fixes in Python's terms.
AS_FLAGS = {
    r"`(categorical|na|decimal|encoding|table)`": r"--\1",
    r'missing="(\w+)"': r"--missing \1",
    r'declare it with \.astype\("category"\)': "list it in --categorical",
    r"convert the column with pandas\.to_numeric": "list a category of numbers in --numeric",
    r" out of Data\b": " out",
}


class Command(TyperCommand):
    """Refuses a second value for an option that takes one. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                raise InputError(f"{option.opts[0]} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Causal effect estimators in Python, checked against R.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for analysis in (arguments.Estimate, arguments.Compare):
    app.command(cls=Command, context_settings=arguments.SETTINGS, epilog=arguments.EPILOG)(analysis)
for command in (
    methods.methods,
    migrate.migrate,
    study.study,
    setup.demo,
    setup.doctor,
    setup.install_r,
):
    app.command(cls=Command)(command)


def main(words: Sequence[str] | None = None) -> None:
    """Run the command. Every failure ends in one message, and an exit status above 1."""
    # A third of a short command's time would go to searching the libraries for garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {terminal(message)}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(words, prog_name="causal-parity")
    except Exception as error:
        if os.environ.get("CAUSAL_PARITY_DEBUG"):
            raise
        message, status = _explain(error)
        print(f"Error: {terminal(message)}", file=sys.stderr)
        raise SystemExit(status) from None


def _explain(error: Exception) -> tuple[str, int]:
    from rbridge.errors import RError

    message = str(error)
    if isinstance(error, InputError):
        for python, shell in AS_FLAGS.items():
            message = re.sub(python, shell, message)
    if isinstance(error, InputError | RError | OSError | ImportError):
        return message, BAD_INPUT
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {message}", BAD_INPUT
    advice = "This is a fault in causal-parity. CAUSAL_PARITY_DEBUG=1 shows where it arose."
    return f"{type(error).__name__}: {message}\n{advice}", FAULT
