"""Decide whether each column holds numbers or labels, and refuse to guess where it is unclear."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causal_parity.files.numbers import CURRENCIES, Cells, Mark, is_number, readings
from causal_parity.files.request import Request, spelling
from pyimpl.arrays import Floats
from pyimpl.columns import Column, holds_numbers
from pyimpl.covariates import FEW_LEVELS
from pyimpl.errors import InputError
from pyimpl.runtime import Runtime

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", ".")
TRUTHS = [("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y")]
# A number with a unit or in brackets, or a date. Bands such as 18-24, <18 and 65+ are labels.
QUANTITY = re.compile(
    rf"""[-+−–({CURRENCIES}\s]* ([A-Z]{{3}}\s)? [.,]?\d[\d.,'\s]*
            ([-%){CURRENCIES}] | [^\W\d]{{1,6}})?
        | \d{{1,4}} [-/.\s] \w{{1,9}} [-/.\s] \d{{2,4}} .*
        | \d+ : \d\d .*""",
    re.VERBOSE,
)


def interpret(table: pd.DataFrame, request: Request, usual_mark: Mark | None) -> pd.DataFrame:
    """Each column as numbers, labels or a category. `usual_mark` is the one the format implies."""
    marks = request.marks
    codes = pd.to_numeric(pd.Series(request.na, dtype=object), errors="coerce").dropna().tolist()

    def scan(name: str) -> tuple[Cells | None, dict[Mark, Floats]]:
        cells = _text(table[name], request)
        if cells is None:
            return None, {}
        if request.na == MISSING and (found := readings(cells, marks)):  # most need no tidying
            return cells, found
        cells = tidy(cells, request.na)
        return cells, readings(cells, marks)

    names = list(table.columns)
    scans = dict(zip(names, Runtime(pa.cpu_count()).map(scan, names), strict=True))
    shown = {mark for _, found in scans.values() if len(found) == 1 for mark in found}

    typed: dict[str, Column] = {}
    for name, (cells, found) in scans.items():
        column = table[name]
        if cells is None:
            is_coded = name in request.numeric and column.dtype == "category"
            column = (column.astype(object) if is_coded else column).infer_objects()
        elif name in request.categorical:
            column = _levels(column, cells, found)
        elif found:
            column = _like(column, _one_reading(column, cells, found, shown, usual_mark))
        else:
            column = _labels(column, cells, marks, name in request.numeric)
        if codes:
            column = column.mask(column.isin([*codes, *request.na]))
        if name in request.categorical and holds_numbers(column):
            column = column.convert_dtypes().astype("category")  # so that 2 is not named 2.0
        typed[name] = column
    return pd.DataFrame(typed, copy=False)


def refuse_totals(table: pd.DataFrame) -> None:
    """A last row that adds up the others would pass for the largest unit of the study."""
    sums = []
    for name, column in table.items():
        if column.dtype.kind not in "iuf" or pd.isna(last := column.iloc[-1]) or last == 0:
            continue  # a balanced -1, 0, 1 coding adds up to 0
        above = column.iloc[:-1]
        if math.isclose(above.sum(), last, rel_tol=1e-4) and (above.abs() > 0).sum() > 3:
            sums.append(name)
    if len(sums) > 1:
        raise InputError(
            f"Row {table.index[-1]} is a row of totals: it holds the sums of {sums[0]!r} and "
            f"{sums[1]!r}. Remove it."
        )


def _text(column: Column, request: Request) -> Cells | None:
    """The cells as text, or None for a column whose type the file has settled."""
    if column.dtype == "category":
        has_text = pd.api.types.is_string_dtype(column.cat.categories)
        if not has_text or (column.name not in request.numeric and _is_plausible(column, request)):
            return None
        column = column.astype(object)
    if column.dtype == object:
        if holds_numbers(column):
            return None
        is_text = pd.api.types.infer_dtype(column) == "string"
        return pa.array(column if is_text else map(_spelt, column), pa.string())
    return pa.array(column) if pd.api.types.is_string_dtype(column) else None


def tidy(cells: Cells, na: tuple[str, ...]) -> Cells:
    """The cells without spaces around them, and null where they are empty or among `na`."""
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = pc.is_in(cells, pa.array(["", *na], cells.type))
    return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells


def _is_plausible(factor: Column, request: Request) -> bool:
    """R makes a factor of any text, identifiers and numbers with one bad cell included."""
    levels = factor.cat.remove_unused_categories().cat.categories
    if factor.name in request.categorical or len(levels) <= FEW_LEVELS:
        return True
    if len(levels) > len(factor) / 2:
        return False
    cells = pa.array(levels.astype(object), pa.string())
    share = (is_number(cells, ".") | is_number(cells, ",")).mean()
    return bool(share <= 0.5 or levels.str.isdigit().all())


def _spelt(cell: Any) -> str | None:
    """A cell of a mixed column as text. A true 1.234 must not look as if it might be 1234."""
    if pd.isna(cell) is True:
        return None
    if isinstance(cell, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    return str(cell)


def _one_reading(
    column: Column, cells: Cells, found: Mapping[Mark, Floats], shown: set[Mark], usual: Mark | None
) -> Floats:
    """1,234 has two readings. The marks that other columns have `shown` may tell which is meant."""
    if len(found) == 1 or found["."] is found[","]:
        return next(iter(found.values()))
    if len(shown) == 1:
        return found[next(iter(shown))]
    k = int(np.argmax(np.abs(found["."] - found[","]) > 0))
    if usual and not shown and usual in cells[k].as_py():
        return found[usual]
    raise InputError(
        f"In column {column.name!r}, {_cell(column, cells, k)}, which may be "
        f"{found['.'][k]:.15g} or {found[','][k]:.15g}. "
        "Set `decimal` to '.' or ','."
    )


def _levels(column: Column, cells: Cells, found: Mapping[Mark, Floats]) -> Column:
    """A declared category. Its codes sort as numbers, unless that would merge any."""
    for values in found.values():
        if pd.Series(values).nunique() == pc.count_distinct(cells).as_py():
            return _like(column, values)
    return _like(column, pd.arrays.ArrowExtensionArray(pc.dictionary_encode(_composed(cells)[0])))


def _labels(column: Column, cells: Cells, marks: tuple[Mark, ...], wants_numbers: bool) -> Column:
    """Text that is not all numbers, as 0/1 if it is yes or no, and otherwise as labels."""
    declare = "If the column is a category as it stands, list it in `categorical`."
    cells, distinct = _composed(cells)
    labels = distinct.to_pylist()
    spellings = {label: spelling(label).removesuffix(".") for label in labels}
    for words in TRUTHS:
        if set(spellings.values()) <= set(words):
            values = np.array([*map(words.index, spellings.values()), np.nan])
            return _like(column, values[pc.index_in(cells, distinct).fill_null(-1)])

    quantities = [label for label in labels if QUANTITY.fullmatch(label)]
    has_numbers = any(is_number(distinct, mark).any() for mark in marks)
    if has_numbers or wants_numbers or 2 * len(quantities) > len(labels):
        numbers = max((is_number(cells, mark) for mark in marks), key=np.count_nonzero)
        odd = np.asarray(cells.is_valid()) & ~numbers
        kind = "is not a number like the others" if has_numbers else "is not a plain number"
        raise InputError(
            f"In column {column.name!r}, {_cell(column, cells, int(odd.argmax()))}, which {kind} "
            f"({odd.sum():,} such cell(s)). Correct it or, if it means missing, list it in `na`. "
            + declare
        )
    first: dict[str, str] = {}
    for label, spelt in spellings.items():
        if (other := first.setdefault(spelt, label)) != label:
            where = [_cell(column, cells, pc.index(cells, x).as_py()) for x in (other, label)]
            raise InputError(
                f"In column {column.name!r}, {where[0]} and {where[1]}. Spell them alike. {declare}"
            )
    return _like(column, cells.to_pandas().array)


def _composed(cells: Cells) -> tuple[Cells, Cells]:
    """The cells with each accent joined to its letter, and the distinct ones among them."""
    labels = pc.unique(cells).drop_null()
    composed = pa.array([unicodedata.normalize("NFC", x) for x in labels.to_pylist()], labels.type)
    if not composed.equals(labels):
        cells = composed.take(pc.index_in(cells, labels))
    return cells, pc.unique(composed)


def _like(column: Column, values: Any) -> Column:
    return pd.Series(values, index=column.index, name=column.name, copy=False)


def _cell(column: Column, cells: Cells, position: int) -> str:
    return f"row {column.index[position]} holds {cells[position].as_py()[:80]!r}"
