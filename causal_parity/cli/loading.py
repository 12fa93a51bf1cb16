"""From a file and the columns that a command names to a `Data`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from causal_parity.cli.arguments import Estimate, Texts
from causal_parity.cli.specs import split_list, unquoted
from causal_parity.files import read
from causal_parity.reports.source import changed
from pyimpl.covariates import FEW_LEVELS
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.formulas import Formula
from pyimpl.runtime import Runtime

PLAIN_NAME = re.compile(r"`[^`]*`|[\w. ]+")


def load(
    path: Path, arguments: Estimate, estimators: Sequence[Estimator[Any]]
) -> tuple[Data, dict[str, Any]]:
    """The data, and the arguments of `read` that give its table again."""
    roles: dict[str, Any] = {
        "outcome": unquoted(arguments.outcome),
        "treatment": _names(arguments.treatment),
        "weights": arguments.weights and unquoted(arguments.weights),
        "cluster": _names(arguments.cluster),
        "instrument": _names(arguments.instrument),
    }
    in_roles = list(_texts(list(roles.values())))
    items = listed(arguments.covariates)
    wants_rest, excluded = "." in items, _names(arguments.exclude)
    if excluded and not wants_rest:
        raise InputError("--exclude says what `--covariates .` leaves out. Give both, or neither.")
    named = [unquoted(item) for item in items if item != "." and PLAIN_NAME.fullmatch(item)]
    # Only the header can tell whether `log(x)` is a column or a term.
    terms = {item: _variables(item) for item in items if not PLAIN_NAME.fullmatch(item)}
    maybe = [*terms, *_texts(list(terms.values()))]
    in_options = list(_texts([list(changed(estimator).values()) for estimator in estimators]))
    maybe += _texts([[text, *_variables(text)] for text in in_options])

    identifiers = [name for name in roles["cluster"] if name not in [*named, *maybe]]
    settings = _settings(arguments, identifiers)
    all_but = excluded if wants_rest else None
    pa.set_cpu_count(Runtime.of(arguments.n_jobs).n_jobs)  # the reader's threads
    frame = read(path, [*in_roles, *named], optional=maybe, all_but=all_but, **settings)

    formulas = [term for term in terms if term not in frame]
    if absent := [name for term in formulas for name in terms[term] if name not in frame]:
        if "." in absent:
            raise InputError("A formula cannot hold a dot. Write --covariates . --exclude COLUMNS.")
        read(path, [*in_roles, *absent], **settings)  # for its message, which knows every column
    covariates = [unquoted(item) for item in items if item != "."]
    if wants_rest:
        covariates += _rest(frame, [*in_roles, *covariates, *excluded])
    data = Data(
        frame,
        covariates=_formula(covariates, formulas) if formulas else covariates,
        missing=arguments.missing.lower(),  # type: ignore[arg-type]
        **roles,
    )
    return data, {"path": path.name, "columns": list(frame.columns), **settings}


def listed(texts: Texts) -> list[str]:
    """The items of an option that may be repeated, and may hold commas."""
    return [item for text in texts or () for item in split_list(text)]


def _names(texts: Texts) -> list[str]:
    return list(map(unquoted, listed(texts)))


def _settings(arguments: Estimate, identifiers: list[str]) -> dict[str, Any]:
    separator = arguments.separator
    settings = {
        "table": arguments.table,
        "separator": "\t" if separator in ("tab", r"\t") else separator,
        "decimal": arguments.decimal,
        "encoding": arguments.encoding,
        "na": None if arguments.na is None else _names(arguments.na),
        "categorical": list(dict.fromkeys(_names(arguments.categorical) + identifiers)) or None,
        "numeric": _names(arguments.numeric) or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _rest(frame: pd.DataFrame, taken: list[str]) -> list[str]:
    """The columns that `.` stands for. Nobody means to adjust for a row number."""
    rest = [name for name in frame.columns if name not in taken]
    for name, column in frame[rest].select_dtypes("number").items():
        span = float(column.max()) - float(column.min()) + 1 if column.notna().all() else 0
        if span == len(column) > FEW_LEVELS and column.is_unique:
            raise InputError(
                f"Column {name!r} looks like an identifier: it counts the rows, and row "
                f"{column.index[0]} holds {column.iloc[0]:.15g}. List it in --exclude or, to "
                "adjust for it, in --covariates."
            )
    return rest


def _formula(covariates: list[str], terms: list[str]) -> str:
    """The `terms` as typed, and the other covariates quoted, so that no name becomes code."""
    for name in covariates:
        if "`" in name and name not in terms:
            raise InputError(
                f"Column {name!r} has a backtick, so no formula can hold it. Rename it."
            )
    return " + ".join(name if name in terms else f"`{name}`" for name in covariates)


def _variables(text: str) -> list[str]:
    """The columns that `text` reads, if it is a formula."""
    if not PLAIN_NAME.fullmatch(text):
        with suppress(InputError):
            return list(map(str, Formula.parse(text).variables))
    return []


def _texts(value: Any) -> Iterator[str]:
    """Every text within a value. Any text among an estimator's options may name a column."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value:  # a dict's keys
            yield from _texts(item)
