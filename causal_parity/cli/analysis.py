"""What `estimate` and `compare` do: check everything, then fit, print and report."""

import json
import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

from causal_parity.cli import specs
from causal_parity.cli.arguments import Compare, Estimate, Format
from causal_parity.cli.loading import listed, load
from causal_parity.comparison import Comparison, check_of, compare
from causal_parity.reports import escape
from causal_parity.reports.entries import Fit
from causal_parity.reports.tables import Table, table
from pyimpl.errors import EstimationWarning, InputError
from pyimpl.options import Fraction, conform
from pyimpl.result import Result


def run(arguments: Estimate) -> int:
    """Carry out the command, and return its exit status."""
    alone, flags = specs.split_words(arguments.words)
    estimators = specs.estimators(listed(arguments.method), flags)
    path = _file(alone)
    level = conform(arguments.level, Fraction, "--level")
    if not estimators:
        raise InputError("--method must name an estimator, such as ols.")
    if isinstance(arguments, Compare):
        for estimator in estimators:
            check_of(estimator)
    if arguments.html:
        _check_report(arguments.html, path)
    data, reading = load(path, arguments, estimators)
    for estimator in estimators:
        estimator.check(data)

    with warnings.catch_warnings(action="ignore", category=EstimationWarning):  # listed below
        fits = [_fit(estimator, data, arguments) for estimator in estimators]
        lined_up = table(fits, level=level)
        print(_text(fits, lined_up, arguments.format).rstrip("\n"), flush=True)
        if arguments.html:
            from causal_parity.reports.page import page

            arguments.html.write_text(page(lined_up, reading=reading), encoding="utf-8")
    if arguments.format in (Format.CSV, Format.JSON):
        for entry in lined_up.entries:
            for concern in entry.concerns:
                warnings.warn(f"{entry.label}: {concern}", EstimationWarning, stacklevel=1)

    verdicts = {fit.verdict for fit in fits if isinstance(fit, Comparison)}
    is_strict = isinstance(arguments, Compare) and arguments.strict
    return int(verdicts != {"agrees"} if is_strict else "differs" in verdicts)


def _file(words: list[str]) -> Path:
    if len(words) != 1:
        raise InputError(
            f"Name one data file, before the options; got {', '.join(map(repr, words)) or 'none'}. "
            "Separate a list's items with commas, and put quotes around a name that has spaces."
        )
    return Path(words[0])


def _check_report(target: Path, source: Path) -> None:
    from causal_parity.reports.page import require_libraries

    require_libraries()
    if target.suffix.lower() not in (".html", ".htm") or target.resolve() == source.resolve():
        raise InputError(f"--html must name an .html file to write; got {str(target)!r}.")
    if not target.parent.is_dir():
        raise InputError(f"--html: there is no folder {str(target.parent)!r}.")


def _fit(estimator: Any, data: Any, arguments: Estimate) -> Fit:
    if isinstance(arguments, Compare):
        limits: dict[str, Any] = {"n_seeds": arguments.n_seeds, "timeout": arguments.timeout}
        return compare(estimator, data, n_jobs=arguments.n_jobs, **limits)
    result: Result = estimator.fit(data, n_jobs=arguments.n_jobs)
    return result


def _text(fits: list[Fit], lined_up: Table, style: Format) -> str:
    match style, fits:
        case Format.JSON, _:
            records = [_record(fit, lined_up.level) for fit in fits]
            return json.dumps(records, indent=2, allow_nan=False)
        case Format.CSV, _:
            return lined_up.to_csv()
        case Format.MARKDOWN, _:
            return lined_up.to_markdown()
        case Format.LATEX, _:
            return lined_up.to_latex()
        case _, [Result() as result]:
            return escape.terminal(result.summary(lined_up.level))
    names = lined_up.entries[0].result.data.names
    covariates = textwrap.fill(
        escape.printable(f"Covariates: {', '.join(names) or 'none'}"),
        100,
        subsequent_indent="  ",
        max_lines=5,
    )
    summaries = [escape.terminal(fit.summary()) for fit in fits if isinstance(fit, Comparison)]
    return "\n\n\n".join([*summaries, f"{covariates}\n\n{lined_up.to_text()}"])


def _record(fit: Fit, level: float) -> dict[str, Any]:
    """`to_dict`, with its intervals at the command's level."""
    if isinstance(fit, Comparison):
        return fit.to_dict() | {"python": _record(fit.python, level), "r": _record(fit.r, level)}
    bounds = fit.tidy(level)[["conf_low", "conf_high"]].astype(object)
    by_name = bounds.replace({math.nan: None}).to_dict("list")
    intervals = {str(name): x[0] if len(x) == 1 else x for name, x in by_name.items()}
    return fit.to_dict() | intervals | {"conf_level": level}
