"""Readers of the formats that have their own library. Each gives the columns that are wanted."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from causal_parity.files.request import HEADER_ROWS, Request
from pyimpl.extras import require


def excel(path: Path, request: Request) -> pd.DataFrame:
    calamine = require("python_calamine", "files", "Reading a workbook")
    tables = {}
    with calamine.CalamineWorkbook.from_path(path) as workbook:
        for sheet in workbook.sheets_metadata:
            if sheet.typ != calamine.SheetTypeEnum.WorkSheet:  # a chart may repeat a table
                continue
            if rows := workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False):
                headings = [list(map(_heading, row)) for row in rows[:HEADER_ROWS]]
                top = headings.index(header := max(headings, key=request.likeness))
                body = {k: row for k, row in enumerate(rows[top + 1 :], top + 2) if _is_used(row)}
                tables[sheet.name] = pd.DataFrame([*body.values()], [*body], header, dtype=object)
    cells = request.take(request.choose(tables))
    return cells.mask(cells.isin(["", *request.na]))  # or a gap would turn numbers into text


def parquet(path: Path, request: Request) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        picked = request.pick(names)
        return _from_arrow(file.read([names[k] for k in picked.values()]), list(picked))


def feather(path: Path, request: Request) -> pd.DataFrame:
    import pyarrow.ipc

    with path.open("rb") as file:
        table = pyarrow.ipc.open_file(file).read_all()
    picked = request.pick(table.column_names)
    return _from_arrow(table.select(list(picked.values())), list(picked))


def stata(path: Path, request: Request) -> pd.DataFrame:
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
                    frame[name] = frame[name].convert_dtypes().astype("category")
    return _numbered(request.take(frame))


def r_data(path: Path, request: Request) -> pd.DataFrame:
    require("rdata", "files", "Reading an R file")
    from causal_parity.files.r_data import data_frames

    return _numbered(request.take(request.choose(data_frames(path, request.encoding))))


HOLD_SEVERAL = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel),
    **dict.fromkeys([".rds", ".rdata", ".rda"], r_data),
}
READERS: dict[str, Callable[[Path, Request], pd.DataFrame]] = {
    **HOLD_SEVERAL,
    **dict.fromkeys([".parquet", ".pq"], parquet),
    **dict.fromkeys([".feather", ".arrow"], feather),
    ".dta": stata,
}


def _heading(cell: Any) -> Any:
    """Excel holds a heading such as 1978 as a float."""
    return f"{cell:.15g}" if isinstance(cell, float) else cell


def _is_used(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _from_arrow(table: Any, names: list[str]) -> pd.DataFrame:
    return _numbered(table.rename_columns(names).to_pandas(ignore_metadata=True))


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
