"""Numbers as people write them: with either decimal mark, thousands marks or a currency."""

import re
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyimpl.arrays import Bools, Floats

Mark: TypeAlias = Literal[".", ","]
Cells: TypeAlias = Any  # Arrow text, null where missing

OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
SPACERS = " '’\u00a0\u2009\u202f"
CURRENCIES = "$€£¥₹"
GLANCE = 200  # cells that rule a reading out before the whole column is tried


def readings(cells: Cells, marks: tuple[Mark, ...]) -> dict[Mark, Floats]:
    """The column's values under each of the decimal `marks` that makes every cell a number."""
    found: dict[Mark, Floats] = {}
    for mark in marks:
        if found and not any(_holds(cells, symbol) for symbol in OTHER):
            found[mark] = found[OTHER[mark]]
        elif _read(cells[:GLANCE], mark) is not None and (values := _read(cells, mark)) is not None:
            found[mark] = values
    return found


def is_number(cells: Cells, mark: Mark) -> Bools:
    """Which cells are numbers, if `mark` is the decimal mark."""
    point, spacer = re.escape(mark), f"[{OTHER[mark]}{SPACERS}]"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{spacer}\d{{3}})+|(?:{spacer}\d\d)+{spacer}\d{{3}})"
    digits = rf"(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:e[-+−]?\d+)?"
    # Only the first cell's currency is allowed, so that dollars are never added to euros.
    currencies = set(CURRENCIES).intersection("".join(cells.drop_null()[:1].to_pylist()))
    unit = f"(?:[{SPACERS}]?[{currencies.pop()}][{SPACERS}]?)?" if currencies else ""
    pattern = f"^(?:[-+−]?{unit}|{unit}[-+−])(?:{digits}|inf|infinity){unit}$"
    matches = pc.match_substring_regex(cells, pattern, ignore_case=True)
    return np.asarray(matches.fill_null(False))


def _read(cells: Cells, mark: Mark) -> Floats | None:
    if mark == "." or not _holds(cells, "."):
        with suppress(pa.ArrowInvalid):
            return _cast(cells, mark)
    if is_number(cells, mark).sum() + cells.null_count < len(cells):
        return None
    bare = pc.replace_substring_regex(cells, f"[{OTHER[mark]}{SPACERS}{CURRENCIES}]", "")
    return _cast(pc.replace_substring(bare, "−", "-"), mark)


def _cast(cells: Cells, mark: Mark) -> Floats:
    pointed = cells if mark == "." else pc.replace_substring(cells, ",", ".")
    return np.asarray(pointed.cast(pa.float64()))


def _holds(cells: Cells, symbol: str) -> bool:
    return any(pc.any(pc.match_substring(part, symbol)).as_py() for part in (cells[:GLANCE], cells))
