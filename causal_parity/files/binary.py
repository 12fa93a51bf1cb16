"""Readers of the formats that have their own library. Each gives a file's tables by name."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from causal_parity.files.request import HEADER_ROWS, Request
from pyimpl.extras import require

Tables: TypeAlias = dict[str, pd.DataFrame]


def excel(path: Path, request: Request) -> Tables:
    calamine = require("python_calamine", "files", "Reading a workbook")
    tables = {}
    with calamine.CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            if rows:
                likeness = list(map(request.likeness, rows[:HEADER_ROWS]))
                top = likeness.index(max(likeness))
                # Excel holds a heading such as 1978 as a float.
                header = [f"{x:.15g}" if isinstance(x, float) else x for x in rows[top]]
                body = {k: row for k, row in enumerate(rows[top + 1 :], top + 2) if _is_used(row)}
                tables[name] = pd.DataFrame([*body.values()], [*body], header, dtype=object)
    return tables


def parquet(path: Path, request: Request) -> Tables:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        return _from_arrow(file.read([names[k] for k in request.pick(names).values()]))


def feather(path: Path, request: Request) -> Tables:
    import pyarrow.ipc

    with path.open("rb") as file:
        return _from_arrow(pyarrow.ipc.open_file(file).read_all())


def stata(path: Path, request: Request) -> Tables:
    """Stata's codes. A variable whose three or more values all have labels is a category."""
    reader: Any
    with pd.read_stata(path, iterator=True) as reader:
        frame = reader.read(convert_categoricals=False)
        label_sets = reader.value_labels()
        # pandas has no public way to tell which set of labels a variable uses.
        for name, label_set in zip(frame.columns, reader._lbllist, strict=True):
            if labels := label_sets.get(label_set):
                codes = frame[name].dropna().unique()
                if len(codes) > 2 and set(codes) <= labels.keys():
                    frame[name] = frame[name].astype("category")
    return {"": _numbered(frame)}


def r_data(path: Path, request: Request) -> Tables:
    """The data frame of an RDS file, or all those of an RData file or of a saved list."""
    rdata = require("rdata", "files", "Reading an R file")
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "integer64": _integer64, "factor": _factor}
    classes |= {"ordered": _factor, "data.frame": _data_frame}
    with warnings.catch_warnings(action="ignore"):  # of each class that it reads as a plain vector
        content = rdata.read_rds(path, constructor_dict=classes, default_encoding=request.encoding)
    objects = content if isinstance(content, dict) else {"": content}
    return {str(name): x for name, x in objects.items() if isinstance(x, pd.DataFrame)}


READERS: dict[str, Callable[[Path, Request], Tables]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel),
    **dict.fromkeys([".parquet", ".pq"], parquet),
    **dict.fromkeys([".feather", ".arrow"], feather),
    ".dta": stata,
    **dict.fromkeys([".rds", ".rdata", ".rda"], r_data),
}


def _is_used(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _from_arrow(table: Any) -> Tables:
    return {"": _numbered(table.to_pandas(ignore_metadata=True))}


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _data_frame(columns: dict[str, Any], attributes: Any) -> pd.DataFrame:
    """Only the plain columns: a matrix or list among them should not spoil the others."""
    plain = {}
    for name, values in columns.items():
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(
                values.astype(object if values.dtype.kind in "OU" else float), np.nan
            )
        if getattr(values, "shape", ())[1:] == (1,):  # as `scale` leaves a column
            values = np.ravel(values)
        if getattr(values, "ndim", None) == 1:
            plain[str(name)] = values if isinstance(values, ExtensionArray) else np.asarray(values)
    return _numbered(pd.DataFrame(plain))


def _factor(codes: Any, attributes: Any) -> pd.Categorical:
    levels = np.ma.masked_array(attributes["levels"]).tolist()
    dtype = pd.CategoricalDtype(  # `addNA` makes NA a level, which pandas does not allow
        ["<NA>" if level is None else level for level in levels], "ordered" in attributes["class"]
    )
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, dtype=dtype)


def _integer64(doubles: Any, attributes: Any) -> Any:
    """bit64, and so data.table, keeps large integers in the bits of doubles."""
    integers = np.asarray(doubles, dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)
