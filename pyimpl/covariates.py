"""Turn covariates into a numeric matrix, as R's `model.matrix` does."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from pyimpl import columns
from pyimpl.arrays import Floats
from pyimpl.columns import Column
from pyimpl.errors import InputError
from pyimpl.formulas import Formula

MAX_LEVELS = 5_000
MAX_ORDERED_LEVELS = 95  # R's own limit for polynomial contrasts
MAX_CELLS = 2_000_000_000
FEW_LEVELS = 20


@dataclass(frozen=True)
class Design:
    """A covariate matrix without an intercept, and what it takes to code new rows alike."""

    X: Floats
    names: tuple[str, ...]
    sources: tuple[frozenset[Hashable], ...]  # the user's columns behind each column of X
    levels: dict[Hashable, pd.CategoricalDtype | None]  # None for a numeric variable
    formula: Formula | None

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The same columns for other rows. They may lack values only if the fitted rows did."""
        columns.require(frame, self.levels)
        typed = _typed(frame, self.levels)
        X = self.formula.fit(typed)[0] if self.formula else _from_list(typed)[0]
        if np.isnan(X).any() and not np.isnan(self.X).any():
            refuse_missing(frame, list(self.levels))
        return X


def variables(frame: pd.DataFrame, covariates: str | Sequence[Hashable]) -> list[Hashable]:
    """The columns of `frame` that `covariates`, a list or the right side of a formula, reads."""
    if _is_formula(frame, covariates):
        names = list(Formula.parse(str(covariates)).variables)
    else:
        names = [covariates] if isinstance(covariates, str) else list(covariates)
    columns.require(frame, names)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Covariate {name!r} is listed {count} times. List it once.")
    return names


def build(frame: pd.DataFrame, covariates: str | Sequence[Hashable]) -> Design:
    """Code `covariates` on the rows of `frame`."""
    levels = {name: _levels(frame[name]) for name in variables(frame, covariates)}
    formula = Formula.parse(str(covariates)) if _is_formula(frame, covariates) else None
    typed = _typed(frame, levels)
    categories = [name for name, dtype in levels.items() if dtype is not None]
    terms = formula.categories(categories) if formula else [[name] for name in categories]
    n_levels = {name: _n_levels(typed[name]) for name in set().union(*terms)}
    width = (
        len(levels)
        - len(categories)
        + sum(prod(n_levels[name] for name in term) for term in terms if term)
    )
    if width * len(frame) > MAX_CELLS:
        raise InputError(
            f"The covariates make {len(frame):,} x {width:,} numbers, above the limit of "
            f"{MAX_CELLS:,}. Use fewer rows, or merge the levels of the largest categories."
        )
    if formula:
        X, names, sources, formula = formula.fit(typed)
    else:
        X, names, sources = _from_list(typed)
    X.flags.writeable = False
    return Design(X, tuple(names), tuple(sources), levels, formula)


def refuse_missing(frame: pd.DataFrame, names: Sequence[Hashable], fix: str = "") -> None:
    """Name the first of these columns that lacks a value."""
    for name in names:
        if (absent := is_missing(frame[name])).any():
            raise InputError(
                f"Column {name!r} is missing in {absent.sum()} row(s), first in row "
                f"{columns.row_label(frame[name], absent)}. Fill or remove those rows{fix}."
            )


def is_missing(column: Column) -> Any:
    """A mask of the missing cells. Arrow and nullable floats hold NaN apart from null."""
    if types.is_float_dtype(column):
        return np.isnan(column.to_numpy(dtype=np.float64, na_value=np.nan))
    return column.isna().to_numpy()


def _levels(column: Column) -> pd.CategoricalDtype | None:
    """The levels that occur, in R's order, or None for numbers."""
    if columns.holds_numbers(column):
        return None
    if column.dtype == "category":
        return pd.Categorical(column.unique()).remove_unused_categories().dtype
    labels = columns.distinct(column)[1]
    if not columns.is_category(column):
        _refuse_unless_labels(column, labels)
    return pd.CategoricalDtype(sorted(labels, key=_collation))


def _n_levels(column: Column) -> int:
    """How many levels a category has, or a column of numbers that a formula makes one of."""
    is_category = column.dtype == "category"
    n_levels = len(column.cat.categories) if is_category else column.nunique()
    limit = MAX_ORDERED_LEVELS if is_category and column.cat.ordered else MAX_LEVELS
    if n_levels > limit:
        raise InputError(
            f"Covariate {column.name!r} has {n_levels:,} levels, above the limit of "
            f"{limit:,}. Merge levels, use it as a number, or leave it out."
        )
    return n_levels


def _refuse_unless_labels(column: Column, labels: list[Any]) -> None:
    """Dummies for dates, identifiers or misread numbers would give a wrong answer in silence."""
    declare = 'If it is a category, declare it with .astype("category").'
    if not all(isinstance(label, str) for label in labels):
        raise InputError(
            f"Covariate {column.name!r} is neither numbers nor text: "
            f"{columns.first_text(column)}. Convert it to numbers. {declare}"
        )
    looks_numeric = pd.Series(labels).str.fullmatch(
        r"[\s$€£+(-]*[.,]?\d[\d.,'\s]*(e[+-]?\d+)?[%)€]?"
    )
    if looks_numeric.mean() > 0.5 and (len(labels) > FEW_LEVELS or not looks_numeric.all()):
        odd = column[column.isin(np.array(labels, dtype=object)[~looks_numeric.to_numpy(bool)])]
        raise InputError(
            f"Covariate {column.name!r} holds numbers stored as text: "
            f"{columns.first_text(odd if len(odd) else column)}. Convert it to numbers. {declare}"
        )
    if len(labels) > max(FEW_LEVELS, len(column) / 2):
        raise InputError(
            f"Covariate {column.name!r} looks like an identifier: it has {len(labels):,} values "
            f"in {len(column):,} rows, and {columns.first_text(column)}. Leave it out. {declare}"
        )


def _collation(label: Any) -> Any:
    """R's order of text in the usual locales: letters first, then accents, then case."""
    if not isinstance(label, str):
        return label
    letters = unicodedata.normalize("NFD", label.casefold())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return bare, letters, label.swapcase()


def _typed(frame: pd.DataFrame, levels: dict[Hashable, pd.CategoricalDtype | None]) -> pd.DataFrame:
    """Each variable as float64, or as a category with these levels."""
    typed: dict[Hashable, Any] = {}
    for name, dtype in levels.items():
        column = frame[name]
        if dtype is None:
            typed[name] = columns.numbers(column)
            continue
        positions, labels = columns.distinct(column)
        known = dtype.categories.get_indexer(pd.Index(labels, dtype=object, tupleize_cols=False))
        codes = np.append(known, -1)[positions]
        if (unseen := (codes < 0) & (positions >= 0)).any():
            raise InputError(
                f"Covariate {name!r} has a level that the fitted data lack: "
                f"{columns.first_text(column[unseen])}."
            )
        typed[name] = pd.Categorical.from_codes(codes, dtype=dtype)
    return pd.DataFrame(typed, index=pd.RangeIndex(len(frame)), copy=False)


def _from_list(typed: pd.DataFrame) -> tuple[Floats, list[str], list[frozenset[Hashable]]]:
    suffixes = {name: _suffixes(column) for name, column in typed.items()}
    X = np.empty((len(typed), sum(map(len, suffixes.values()))), order="F")
    names: list[str] = []
    sources: list[frozenset[Hashable]] = []
    for name, column in typed.items():
        block = X[:, len(names) : len(names) + len(suffixes[name])]
        if column.dtype != "category":
            block[:, 0] = column
        elif block.size:
            codes, n_levels = column.cat.codes.to_numpy(), block.shape[1] + 1
            if column.cat.ordered:
                block[:] = _polynomial_contrasts(n_levels)[codes]
            else:
                np.equal(np.arange(1, n_levels, dtype=codes.dtype)[:, None], codes, out=block.T)
            block[codes < 0] = np.nan
        names += [f"{name}{suffix}" for suffix in suffixes[name]]
        sources += [frozenset([name])] * block.shape[1]
    return X, names, sources


def _suffixes(column: Column) -> list[str]:
    if column.dtype != "category":
        return [""]
    if column.cat.ordered:
        powers = range(1, len(column.cat.categories))
        return [{1: ".L", 2: ".Q", 3: ".C"}.get(power, f"^{power}") for power in powers]
    return [f"[{level}]" for level in column.cat.categories[1:]]


def _polynomial_contrasts(n_levels: int) -> Floats:
    """Orthonormal polynomials of the levels' positions: R's `contr.poly`."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, n_levels), n_levels - 1)
    q, r = np.linalg.qr(basis)
    return np.asarray(q * np.sign(np.diag(r)))[:, 1:]


def _is_formula(frame: pd.DataFrame, covariates: object) -> bool:
    return isinstance(covariates, str) and covariates not in frame.columns
