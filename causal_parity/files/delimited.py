"""CSV, TSV and their kin: split the rows below the header into cells."""

from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from causal_parity.files.cells import tidy
from causal_parity.files.header import Row, find_header
from causal_parity.files.numbers import Mark, readings
from causal_parity.files.request import Request
from pyimpl.errors import InputError

BLOCK_BYTES = 2**22  # also the longest row


def read_delimited(path: Path, request: Request) -> tuple[pd.DataFrame, Mark | None]:
    """The wanted columns, labelled by row number, and the mark that the separator implies."""
    content = _utf8(path, request.encoding)
    header, top = find_header(content, request)
    usual_mark: Mark | None = "." if header.separator == "," else None
    frame = _regular(content, header, top, request, usual_mark)
    return request.take(_as_text(content, header, top[0])) if frame is None else frame, usual_mark


def _regular(
    content: bytes, header: Row, top: list[Row], request: Request, usual_mark: Mark | None
) -> pd.DataFrame | None:
    """The wanted columns alone, and numbers without their text, if the `top` rows settle it all.

    None for a file with any irregularity, which only the text of every cell can explain.
    """
    width, picked = len(header.cells), request.pick(header.cells)
    if any(len(row.cells) != width for row in top):
        return None
    found = {
        name: readings(tidy(pa.array([row.cells[k] for row in top]), request.na), request.marks)
        for name, k in picked.items()
    }
    numbers = [name for name in picked if found[name] and name not in request.categorical]
    shown = {mark for one in found.values() if len(one) == 1 for mark in one}
    mark = next(iter(shown), usual_mark)
    if not numbers or len(shown) > 1 or mark is None:
        return None

    types = {str(k): pa.float64() if name in numbers else pa.string() for name, k in picked.items()}
    conversion = {"null_values": ["", *request.na], "decimal_point": mark}
    tail = content[-1024:]
    end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    try:
        table = _parse(content, header, end, width, types, **conversion)
    except pa.ArrowInvalid:
        return None
    if _has_breaks_in_cells(content, header, end, len(table)):
        return None
    table = table.rename_columns(list(picked))
    gaps = [table[name] for name in numbers]
    if all(x.null_count for x in gaps) and pc.any(reduce(pc.and_, map(pc.is_null, gaps))).as_py():
        return None  # a row that may be empty
    frame: pd.DataFrame = table.to_pandas(
        types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get
    )
    return frame.set_axis(pd.RangeIndex(header.number + 1, header.number + 1 + len(table)))


def _as_text(content: bytes, header: Row, first: Row) -> pd.DataFrame:
    """Every cell of the rows that are not empty."""
    names = header.cells
    while len(names) > len(first.cells) and not names[-1].strip():
        names = names[:-1]
    has_extra_cell = len(first.cells) == len(names) + 1
    table, numbers = _split(content, header, len(names) + has_extra_cell)
    if has_extra_cell:
        if _blank(table.columns[-1]).all():
            names = [*names, ""]
        elif _has_row_names(table, header, first):
            names = ["", *names]
        else:
            raise _ragged(first.number, len(first.cells), len(names), first.text)
    _refuse_open_quote(content, table, header, numbers)

    empty = np.arange(len(table))
    for column in table.columns:
        empty = empty[_blank(column.take(empty))]
    if len(empty):
        kept = np.delete(np.arange(len(table)), empty)
        table, numbers = table.take(kept), numbers[kept]
    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
    return frame.set_axis(names, axis=1).set_axis(numbers)


def _utf8(path: Path, encoding: str) -> bytes:
    with path.open("rb") as file:  # opened once, so that a pipe works
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        raw: bytes = (pa.CompressedInputStream(file, packing) if packing else file).read()
    try:
        return raw if encoding == "utf-8-sig" and raw.isascii() else raw.decode(encoding).encode()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not text in the expected encoding: {error}. "
            "Save it as UTF-8, or set `encoding`, such as to cp1252 or utf-16."
        ) from None


def _split(content: bytes, header: Row, width: int) -> tuple[Any, Any]:
    """An Arrow table of text, and the number of each of its rows. Every row must be whole."""
    types = dict.fromkeys(map(str, range(width)), pa.string())
    with suppress(pa.ArrowInvalid):
        table = _parse(content, header, len(content), width, types)
        return table, header.number + 1 + np.arange(len(table))

    blank: list[int] = []
    ragged: list[Any] = []

    def on_misfit(row: Any) -> str:
        if row.text.replace(header.separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        table = _parse(content, header, len(content), width, types, on_misfit)
    except pa.ArrowInvalid:
        for row in ragged:
            raise _ragged(header.number + row.number, row.actual_columns, width, row.text) from None
        raise
    return table, header.number + 1 + np.delete(np.arange(len(table) + len(blank)), blank)


def _parse(
    content: bytes,
    header: Row,
    end: int,
    width: int,
    types: dict[str, Any],
    on_misfit: Any = None,
    **conversion: Any,
) -> Any:
    """The columns that have `types`, by their numbers, from the header to the byte `end`.

    Only on one thread does Arrow know the number of a row that it hands to `on_misfit`.
    """
    fields = list(map(str, range(width)))
    return pa.csv.read_csv(
        pa.py_buffer(content)[header.end : end],
        pa.csv.ReadOptions(column_names=fields, use_threads=not on_misfit, block_size=BLOCK_BYTES),
        pa.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=content.find(b'"', header.end) >= 0,
            ignore_empty_lines=False,
            invalid_row_handler=on_misfit,
        ),
        pa.csv.ConvertOptions(
            column_types=types, include_columns=list(types), check_utf8=False, **conversion
        ),
    )


def _has_breaks_in_cells(content: bytes, header: Row, end: int, n_rows: int) -> bool:
    line_break = content[header.end - 1]  # of the header's kind
    has_quotes = content.find(b'"', header.end) >= 0
    return has_quotes and content.count(line_break, header.end, end - 1) >= n_rows


def _has_row_names(table: Any, header: Row, first: Row) -> bool:
    """R's `write.table` gives its row names no header cell."""
    # Unquoted decimal commas also add a cell, so with commas R's quotes must be there.
    is_like_r = header.separator != "," or header.text[0] == first.text[0] == '"'
    names = table.column(0).filter(~_blank(table.column(0)))
    return is_like_r and pc.count_distinct(names).as_py() == len(names)


def _refuse_open_quote(content: bytes, table: Any, header: Row, numbers: Any) -> None:
    """A stray quote makes one cell of all the rows up to the next quote, without any error."""
    if not _has_breaks_in_cells(content, header, len(content), len(table)):
        return
    for column in table.columns:
        spans_rows = pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        for k in np.flatnonzero(spans_rows.to_numpy()):
            below = column[k].as_py().partition("\n")[2] or column[k].as_py()
            if header.separator != " " and below.count(header.separator) >= table.num_columns - 1:
                raise InputError(
                    f'Row {numbers[k]} opens a quote (") that runs on into the next rows: '
                    f"{column[k].as_py()[:60]!r}. Close or remove it."
                )


def _blank(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()


def _ragged(number: int, n_cells: int, width: int, text: str) -> InputError:
    return InputError(
        f"Row {number} has {n_cells} cell(s) where the table has {width}: {text.strip()[:80]!r}. "
        "Remove it if it is not data, and put quotes around any cell that holds the separator."
    )
