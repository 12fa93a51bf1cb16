"""The right side of an R-style formula, evaluated by formulaic."""

import keyword
import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.options import suggest

TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)` | '[^']*' | "[^"]*" | \^
        | (?P<bare>[\w.]+) (?P<call>\s*\( | \s*=(?!=))?""",
    re.VERBOSE,
)
# Inside a call R's ^ is a power and Python's is not; between terms both spellings cross them.
SPELLINGS = {"^": "**", "TRUE": "True", "FALSE": "False", "factor(": "C(", "as.factor(": "C("}
FUNCTIONS = {"sqrt": np.sqrt, "abs": np.abs, "log1p": np.log1p, "ifelse": np.where}
TRANSFORMS = ["I", "C", "log", "log2", "log10", "exp", "poly", "bs", "cr", "center", "scale"]
CALLABLE = ["factor", "as.factor", *TRANSFORMS, *FUNCTIONS]
ALIAS = re.compile(r"_column_(\d+)_")


@dataclass(frozen=True)
class Formula:
    """A formula whose variables go by generated names, so that any column name works in it."""

    variables: tuple[Hashable, ...]
    terms: Any  # formulaic's formula; after `fit`, also its levels, knots and centres

    @classmethod
    def parse(cls, text: str) -> Self:
        import formulaic

        variables: dict[Hashable, str] = {}

        def respell(token: re.Match[str]) -> str:
            name = token["quoted"] or token["bare"]
            is_word = token["bare"] and (keyword.iskeyword(name) or re.match(r"\.?\d", name))
            if "(" in (token["call"] or "") and not is_word and name not in CALLABLE:
                raise InputError(f"A formula has no function {name!r}. {suggest(name, CALLABLE)}")
            if token[0] in SPELLINGS or not name or token["call"] or is_word:
                return SPELLINGS.get(token[0], token[0])
            return variables.setdefault(name, f"_column_{len(variables)}_")

        try:
            terms = formulaic.Formula(TOKEN.sub(respell, text.strip().removeprefix("~")))
        except (formulaic.errors.FormulaicError, SyntaxError):
            raise InputError(f"{text!r} is neither a column nor a well-formed formula.") from None
        if not isinstance(terms, formulaic.SimpleFormula) or "1" not in map(str, terms):
            raise InputError(f"{text!r} must be the right side of a formula, with its intercept.")
        return cls(tuple(variables), terms)

    def fit(self, table: pd.DataFrame) -> tuple[Floats, list[str], list[frozenset[Hashable]], Self]:
        """The matrix without intercept, its names and their variables, and the fitted formula.

        `table` has the variables as its columns, in order.
        """
        import formulaic

        failures = (formulaic.errors.FormulaicError, formulaic.errors.DataMismatchWarning)
        aliased = table.set_axis([f"_column_{k}_" for k in range(table.shape[1])], axis=1)
        ordered = {
            name: formulaic.transforms.C(
                aliased.pop(str(name)), formulaic.transforms.contrasts.PolyContrasts()
            )
            for name, dtype in aliased.dtypes.items()
            if getattr(dtype, "ordered", False)
        }
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                matrix = self.terms.get_model_matrix(
                    aliased, context=FUNCTIONS | ordered, na_action="ignore", output="numpy"
                )
        except failures as error:
            raise InputError(f"The formula failed: {self._restore(str(error))}") from None
        X, coded = (
            np.array(matrix[:, 1:], np.float64, order="F"),
            matrix.model_spec.column_names[1:],
        )
        names = [self._restore(name).replace("[T.", "[") for name in coded]
        sources = [frozenset(self.variables[int(k)] for k in ALIAS.findall(name)) for name in coded]
        for name, values, source in zip(names, X.T, sources, strict=True):
            absent = table[list(source)].isna().any(axis=1).to_numpy(bool)
            if (undefined := ~np.isfinite(values) & ~absent).any():
                raise InputError(
                    f"The term {name} is not a finite number in {undefined.sum()} row(s). "
                    "Change the formula, or remove those rows."
                )
            values[absent] = np.nan
        return X, names, sources, replace(self, terms=matrix.model_spec)

    def _restore(self, text: str) -> str:
        return ALIAS.sub(lambda alias: str(self.variables[int(alias[1])]), text)
