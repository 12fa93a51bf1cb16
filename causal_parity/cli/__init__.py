"""The `causal-parity` command. Each subcommand imports its work late, so that help is quick."""

import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

import typer

from causal_parity.cli import arguments, methods, migrate, setup, study
from causal_parity.reports.escape import terminal

BAD_INPUT, FAULT = 2, 3  # exit statuses; 1 is for a verdict
# The library's messages give their fixes in Python's terms.
AS_FLAGS = {
    r"`(categorical|na|decimal|encoding|table)`": r"--\1",
    r'missing="(\w+)"': r"--missing \1",
    r'declare it with \.astype\("category"\)': "list it in --categorical",
    r"convert the column with pandas\.to_numeric": "list a category of numbers in --numeric",
    r" out of Data\b": " out",
}

app = typer.Typer(
    help="Causal effect estimators in Python, checked against R.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for analysis in (arguments.Estimate, arguments.Compare):
    app.command(context_settings=arguments.SETTINGS, epilog=arguments.EPILOG)(analysis)
app.command()(methods.methods)
app.command()(migrate.migrate)
app.command()(study.study)
app.command()(setup.demo)
app.command()(setup.doctor)
app.command()(setup.install_r)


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
    from pyimpl.errors import InputError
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
