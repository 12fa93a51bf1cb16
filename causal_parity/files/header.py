"""Find the separator and the header of delimited text, by the names of the wanted columns."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from causal_parity.files.numbers import GLANCE
from causal_parity.files.request import HEADER_ROWS, Request
from pyimpl.errors import InputError

SEPARATORS = ",;\t| "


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


def find_header(content: bytes, request: Request) -> tuple[Row, list[Row]]:
    """The first row that names most of the wanted columns, and the first data rows below it."""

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
    first = list(islice((row for row in below if not row.is_blank), GLANCE))
    if not first:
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
