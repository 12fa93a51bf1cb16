"""Read the columns of an analysis from a data file, as people and their programs save them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from causal_parity.files.binary import HOLD_SEVERAL, READERS
from causal_parity.files.cells import MISSING, interpret, refuse_totals
from causal_parity.files.delimited import read_delimited
from causal_parity.files.numbers import Mark
from causal_parity.files.request import Request
from pyimpl.errors import InputError
from pyimpl.options import conform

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
    categorical, numeric = _texts(categorical, "categorical"), _texts(numeric, "numeric")
    request = Request(
        columns=(*_texts(columns, "columns"), *categorical, *numeric),
        optional=_texts(optional, "optional"),
        all_but=None if all_but is None else _texts(all_but, "all_but"),
        table=conform(table, str | None, "table"),
        separator=conform(separator, str | None, "separator"),
        decimal=conform(decimal, Mark | None, "decimal"),
        encoding=conform(encoding, str, "encoding"),
        na=_texts(na, "na"),
        categorical=categorical,
        numeric=numeric,
    )
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator must be one ASCII character; got {separator!r}.")
    for name in set(categorical) & set(numeric):
        raise InputError(f"Column {name!r} cannot be both categorical and numeric.")
    if not request.columns:
        raise InputError("columns must name at least one column, by which to find the header.")
    frame, usual_mark = _columns(Path(path).expanduser(), request)
    if frame.empty:
        raise InputError("The file has no data below its header.")
    typed = interpret(frame, request, usual_mark)
    refuse_totals(typed)
    return typed


def _columns(path: Path, request: Request) -> tuple[pd.DataFrame, Mark | None]:
    """The wanted columns as the file holds them, and the decimal mark that its format implies."""
    suffix = path.suffix.lower()
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {str(path)!r}.")
    if suffix in UNSUPPORTED:
        raise InputError(
            f"{suffix} files cannot be read. Save the data as CSV, Parquet, Excel, Stata or RDS."
        )
    if request.table is not None and suffix not in HOLD_SEVERAL:
        raise InputError(
            f"There is no sheet or data frame {request.table!r}. The file has only one."
        )
    try:
        if suffix in READERS:
            return READERS[suffix](path, request), None
        return read_delimited(path, request)
    except (InputError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        raise InputError(
            f"{path.name} is empty, damaged or not a {suffix or 'text'} file: {error!s:.200}"
        ) from error


def _texts(values: Sequence[str], name: str) -> tuple[str, ...]:
    texts: tuple[str, ...] = conform(values, tuple[str, ...], name)
    return texts
