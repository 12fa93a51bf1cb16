"""Read the columns of a user's table as numbers, or say why they cannot be."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from pyimpl.arrays import Floats, Ints
from pyimpl.errors import InputError
from pyimpl.options import suggest

Column: TypeAlias = "pd.Series[Any]"

NUMBER_KINDS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}
# Labels whose meaning is plain. Alphabetical order would make "untreated" the treated arm.
ANSWERS = {"false": 0.0, "no": 0.0, "n": 0.0, "true": 1.0, "yes": 1.0, "y": 1.0}
ARM_LABELS = {
    **ANSWERS,
    **dict.fromkeys(["0", "control", "untreated", "unexposed", "placebo"], 0.0),
    **dict.fromkeys(["1", "treated", "treatment", "treat", "exposed"], 1.0),
}


def to_pandas(frame: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table as a pandas frame that can be changed freely."""
    if isinstance(frame, pd.DataFrame):
        return frame.copy(deep=False)
    import narwhals as nw

    try:
        table = nw.from_native(frame, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The table's columns must have distinct names: {error}") from None
    except TypeError:
        fix = "Call .collect() first." if hasattr(frame, "collect") else "Make a DataFrame of it."
        raise InputError(
            f"frame must be a pandas, Polars or Arrow table; got a {type(frame).__name__}. {fix}"
        ) from None

    def convert(column: Any) -> Any:
        if column.dtype.is_numeric():
            return column.to_numpy()
        if isinstance(column.dtype, nw.Enum):
            return column.to_pandas().cat.as_unordered()
        if column.dtype == nw.Categorical and table.implementation.is_polars():  # has no order
            labels = column.cast(nw.String).to_arrow()
            return pd.arrays.ArrowExtensionArray(labels.dictionary_encode())
        if column.dtype in (nw.Categorical, nw.String, nw.Boolean):
            return column.to_arrow().to_pandas()
        return column.to_list()

    return pd.DataFrame({name: convert(table[name]) for name in table.columns}, copy=False)


def require(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Refuse a name that picks no column of `frame`, or several."""
    repeated = frame.columns[frame.columns.duplicated()]
    for name in names:
        if not isinstance(name, Hashable):
            raise InputError(
                f"Name each column; got a {type(name).__name__}. For arrays, use Data.from_arrays."
            )
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r}. {suggest(name, frame.columns)}")
        if name in repeated:
            raise InputError(f"Several columns are named {name!r}. Rename or drop all but one.")


def holds_numbers(column: Column) -> bool:
    """Whether the cells are real numbers or booleans, in any storage but a category."""
    if types.is_object_dtype(column):
        return types.infer_dtype(column, skipna=True) in NUMBER_KINDS
    is_number = types.is_numeric_dtype(column) or types.is_bool_dtype(column)
    return is_number and not is_category(column) and not types.is_complex_dtype(column)


def is_category(column: Column) -> bool:
    """Whether the user declared the column a category, in pandas or as an Arrow dictionary."""
    return str(column.dtype).startswith(("category", "dictionary"))


def distinct(column: Column) -> tuple[Ints, list[Any]]:
    """The values in order of appearance, and each row's position among them: -1 if missing."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {column.name!r} must have one value in each cell, but {first_text(column)}."
        ) from None
    return codes, list(values)


def numbers(column: Column) -> Floats:
    """The column as float64, with NaN where a value is missing. It may share memory."""
    if is_category(column):
        column = column.astype(object)
    if not holds_numbers(column):
        raise InputError(
            f"Column {column.name!r} must hold numbers, but {first_text(column)}. "
            "Correct the cell, or convert the column with pandas.to_numeric."
        )
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"Column {column.name!r} is infinite in {infinite.sum()} row(s), first in row "
            f"{row_label(column, infinite)}. Correct or remove those rows."
        )
    return values


def outcome(column: Column) -> Floats:
    """As `numbers`, and also for yes and no."""
    if not holds_numbers(column):
        codes, labels = distinct(column)
        values = [ANSWERS.get(str(label).strip().casefold()) for label in labels]
        if None not in values:
            return np.array([*values, np.nan])[codes]
        if len(labels) == 2 and all(str(label)[:1].isalpha() for label in labels):
            raise InputError(
                f"Column {column.name!r} holds {labels[0]!r} and {labels[1]!r}, which does not "
                "say which is the event. Code that one 1 (or True), and the other 0 (or False)."
            )
    return numbers(column)


def indicator(column: Column) -> Floats:
    """As `numbers`, and also for two arms given by plain labels or by an ordered category."""
    if holds_numbers(column):
        return numbers(column)
    codes, labels = distinct(column)
    if holds_numbers(pd.Series(labels, dtype=object)):
        return numbers(column)
    coding = {label: ARM_LABELS.get(str(label).strip().casefold()) for label in labels}
    if None in coding.values():
        if len(labels) != 2 or not (column.dtype == "category" and column.cat.ordered):
            raise InputError(
                f"Column {column.name!r} holds {', '.join(map(repr, labels[:5]))}"
                f"{', ...' if len(labels) > 5 else ''}, which does not say who is treated. "
                "Code it 1 (or True) for the treated and 0 (or False) for the others."
            )
        coding = {label: float(label == column.max()) for label in labels}
    return np.array([*map(coding.get, labels), np.nan])[codes]


def first_text(column: Column) -> str:
    """Where the column first fails to hold a number, as part of a message."""
    cells = column.astype(object)
    unreadable = cells.notna() & pd.to_numeric(cells.astype(str), errors="coerce").isna()
    where = (unreadable if unreadable.any() else cells.notna()).to_numpy()
    return f"row {row_label(column, where)} holds {cells.iloc[int(where.argmax())]!r}"


def row_label(column: Column, where: Any) -> str:
    """The user's label of the first row in the mask `where`."""
    return repr(column.index[[int(np.argmax(where))]].tolist()[0])
