"""Read the columns of an analysis from a data file, as people and their programs save them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from causal_parity.files.binary import READERS, Tables
from causal_parity.files.cells import MISSING, Conventions, interpret, refuse_totals
from causal_parity.files.delimited import read_delimited
from causal_parity.files.numbers import Mark
from causal_parity.files.request import Request
from pyimpl.errors import InputError
from pyimpl.options import conform, suggest

UNSUPPORTED = {".sav", ".sas7bdat", ".xpt", ".json", ".jsonl", ".pkl", ".mat", ".zip", ".xz"}


def read(
    path: str | PathLike[str],
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    all_but: Sequence[str] | None = None,
    table: str | None = None,
    separator: str | None = None,
    decimal: Mark | None = None,
    encoding: str = "utf-8-sig",
    na: Sequence[str] = MISSING,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
) -> pd.DataFrame:
    """These `columns` of a CSV, Excel, Parquet, Stata or R file, labelled by the file's rows.

    The names find the header, the separator and the sheet, in any letter case. `optional` columns
    are read if they are there, and `all_but` adds every column that it does not list.
    `docs/command-line.md` describes the other arguments.
    """
    path, decimal = Path(path), conform(decimal, Mark | None, "decimal")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator must be one ASCII character; got {separator!r}.")
    rules = Conventions(
        decimal, _texts(na, "na"), _texts(categorical, "categorical"), _texts(numeric, "numeric")
    )
    for name in set(rules.categorical) & set(rules.numeric):
        raise InputError(f"Column {name!r} cannot be both categorical and numeric.")
    request = Request(
        (*_texts(columns, "columns"), *rules.categorical, *rules.numeric),
        _texts(optional, "optional"),
        None if all_but is None else _texts(all_but, "all_but"),
        separator,
        encoding,
    )
    if not request.columns:
        raise InputError("columns must name at least one column, by which to find the header.")
    tables, usual_mark = _tables(path, request)
    frame = _choose(tables, table, request)
    picked = request.pick(frame.columns)
    if frame.empty:
        raise InputError("The file has no data below its header.")
    chosen = frame.iloc[:, list(picked.values())].set_axis(list(picked), axis=1)
    typed = interpret(chosen, rules, usual_mark)
    refuse_totals(typed)
    return typed


def _tables(path: Path, request: Request) -> tuple[Tables, Mark | None]:
    """The file's tables, and the decimal mark that its separator implies."""
    suffix = path.suffix.lower()
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {str(path)!r}.")
    if suffix in UNSUPPORTED:
        raise InputError(
            f"{suffix} files cannot be read. Save the data as CSV, Parquet, Excel, Stata or RDS."
        )
    try:
        if suffix in READERS:
            return READERS[suffix](path, request), None
        frame, separator = read_delimited(path, request)
        return {"": frame}, "." if separator == "," else None
    except (InputError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        raise InputError(
            f"{path.name} is empty, damaged or not a {suffix or 'text'} file: {error!s:.200}"
        ) from error


def _choose(tables: Tables, name: str | None, request: Request) -> pd.DataFrame:
    if not tables:
        raise InputError("The file holds no table or data frame.")
    if name is not None:
        if name not in tables:
            advice = "The file has only one." if "" in tables else suggest(name, tables)
            raise InputError(f"There is no sheet or data frame {name!r}. {advice}")
        return tables[name]
    fitting = [name for name, frame in tables.items() if request.is_met_by(frame.columns)]
    if len(fitting) > 1:
        raise InputError(
            f"Several tables have these columns: {', '.join(map(repr, fitting))}. "
            "Choose one with `table`."
        )
    return max(tables.values(), key=lambda frame: request.likeness(list(frame.columns)))


def _texts(values: Sequence[str], name: str) -> tuple[str, ...]:
    texts: tuple[str, ...] = conform(values, tuple[str, ...], name)
    return texts
