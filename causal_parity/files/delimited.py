"""CSV, TSV and their kin: find the separator and the header, and split the rest into cells."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from causal_parity.files.request import HEADER_ROWS, Request
from pyimpl.errors import InputError

SEPARATORS = ",;\t| "
BLOCK_BYTES = 2**22  # also the longest row


@dataclass(frozen=True)
class Row:
    """A row near the top of the file, as one separator splits it."""

    separator: str
    number: int  # from 1, as a spreadsheet counts
    cells: list[str]
    text: str
    end: int  # in bytes

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def read_delimited(path: Path, request: Request) -> tuple[pd.DataFrame, str]:
    """The cells below the header as text, labelled by row number, and the separator."""
    content = _utf8(path, request.encoding)
    header, first = _header(content, request)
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
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    return frame.set_axis(names, axis=1).set_axis(numbers), header.separator


def _utf8(path: Path, encoding: str) -> bytes:
    with path.open("rb") as file:  # opened once, so that a pipe works
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        raw: bytes = (pa.CompressedInputStream(file, packing) if packing else file).read()
    try:
        return raw.decode(encoding).encode()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not text in the expected encoding: {error}. "
            "Save it as UTF-8, or set `encoding`, such as to cp1252 or utf-16."
        ) from None


def _header(content: bytes, request: Request) -> tuple[Row, Row]:
    """The first row that names most of the wanted columns, and the first data row below it."""

    def likeness(row: Row) -> tuple[int, bool, int]:
        found, words = request.likeness(row.cells)
        return found, row.separator != " ", words  # spaces split any title into words

    candidates = (
        row
        for separator in request.separator or SEPARATORS
        for row in islice(_rows(content, separator), HEADER_ROWS)
        if not row.is_blank
    )
    header = max(candidates, key=likeness, default=None)
    if header is None:
        raise InputError("The file is empty.")
    request.pick(header.cells)
    below = islice(_rows(content, header.separator), header.number, None)
    first = next((row for row in below if not row.is_blank), None)
    if first is None:
        raise InputError(f"The file has no data below its header in row {header.number}.")
    return header, first


def _rows(content: bytes, separator: str) -> Iterator[Row]:
    consumed: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline=""):
            consumed.append(line)
            yield line

    end = 0
    with suppress(csv.Error):  # with a wrong separator, a quote may never close
        rows = csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ")
        for number, cells in enumerate(rows, 1):
            text = "".join(consumed)
            consumed.clear()
            end += len(text.encode())
            yield Row(separator, number, cells, text, end)


def _split(content: bytes, header: Row, width: int) -> tuple[Any, Any]:
    """An Arrow table of text, and the number of each of its rows. Every row must be whole."""
    body = pa.py_buffer(content)[header.end :]
    with suppress(pa.ArrowInvalid):
        table = _parse(body, header.separator, width)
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
        table = _parse(body, header.separator, width, on_misfit)
    except pa.ArrowInvalid:
        for row in ragged:
            raise _ragged(header.number + row.number, row.actual_columns, width, row.text) from None
        raise
    return table, header.number + 1 + np.delete(np.arange(len(table) + len(blank)), blank)


def _parse(body: Any, separator: str, width: int, on_misfit: Any = None) -> Any:
    """Only on one thread does Arrow know the number of a row that it hands to `on_misfit`."""
    fields = list(map(str, range(width)))
    return pa.csv.read_csv(
        body,
        pa.csv.ReadOptions(column_names=fields, use_threads=not on_misfit, block_size=BLOCK_BYTES),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_misfit,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string()), check_utf8=False),
    )


def _has_row_names(table: Any, header: Row, first: Row) -> bool:
    """R's `write.table` gives its row names no header cell."""
    # Unquoted decimal commas also add a cell, so with commas R's quotes must be there.
    is_like_r = header.separator != "," or header.text[0] == first.text[0] == '"'
    names = table.column(0).filter(~_blank(table.column(0)))
    return is_like_r and pc.count_distinct(names).as_py() == len(names)


def _refuse_open_quote(content: bytes, table: Any, header: Row, numbers: Any) -> None:
    """A stray quote makes one cell of all the rows up to the next quote, without any error."""
    if content.find(b'"', header.end) < 0:
        return
    n_breaks = content.count(content[header.end - 1], header.end, -1)  # of the header's kind
    if n_breaks < len(table):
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
