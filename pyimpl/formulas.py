"""The right side of an R-style formula, evaluated by formulaic."""

import ast
import keyword
import re
import warnings
from collections.abc import Collection, Hashable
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
# NumPy's own would take a second argument, such as a base, for the place to put the result.
FUNCTIONS: dict[str, Any] = {
    "log": lambda x, base=None: np.log(x) / (1 if base is None else np.log(base)),
    "log2": lambda x: np.log2(x),
    "log10": lambda x: np.log10(x),
    "log1p": lambda x: np.log1p(x),
    "exp": lambda x: np.exp(x),
    "sqrt": lambda x: np.sqrt(x),
    "abs": lambda x: np.abs(x),
    "ifelse": np.where,
}
CALLABLE = ["factor", "as.factor", "I", "C", "poly", "bs", "cr", "center", "scale", *FUNCTIONS]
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
        calls = (x.expr for term in terms for x in term.factors if x.eval_method.name == "PYTHON")
        if any(map(_adds_conditions, calls)):
            raise InputError(
                f"{text!r} adds two conditions, which in Python means 'or'. "
                "To count them, put 1 * before the first: I(1 * (a > 0) + (b > 0))."
            )
        return cls(tuple(variables), terms)

    def categories(self, declared: Collection[Hashable]) -> list[list[Hashable]]:
        """For each term, the categories that it crosses: the `declared` ones, and `factor(x)`."""
        names = {f"_column_{k}_": name for k, name in enumerate(self.variables)}
        factors = {alias: name for alias, name in names.items() if name in declared}
        factors |= {f"C({alias})": name for alias, name in names.items()}
        return [[factors[x.expr] for x in term.factors if x.expr in factors] for term in self.terms]

    def fit(self, table: pd.DataFrame) -> tuple[Floats, list[str], list[frozenset[Hashable]], Self]:
        """The matrix without intercept, its names and their variables, and the fitted formula.

        `table` has the variables as its columns, in order.
        """
        import formulaic

        errors = formulaic.errors
        failures = (errors.FormulaicError, TypeError, ValueError)
        aliased = table.set_axis([f"_column_{k}_" for k in range(table.shape[1])], axis=1)
        ordered = {
            name: formulaic.transforms.C(
                aliased.pop(str(name)), formulaic.transforms.contrasts.PolyContrasts()
            )
            for name, dtype in aliased.dtypes.items()
            if getattr(dtype, "ordered", False)
        }
        stateful = formulaic.utils.stateful_transforms.stateful_transform
        own = {"poly": stateful(_poly), "scale": stateful(_scale), "center": stateful(_center)}
        context = FUNCTIONS | ordered | own
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", errors.DataMismatchWarning)
                matrix = self.terms.get_model_matrix(
                    aliased, context=context, na_action="ignore", output="numpy"
                )
        except errors.DataMismatchWarning as error:  # the rest of its text is untrue here
            levels = (
                re.sub(r"np\.\w+\((.*?)\)", r"\1", str(error)).partition("{")[2].partition("}")[0]
            )
            raise InputError(
                f"A factor() has levels that the fitted data lack: {levels}."
            ) from None
        except failures as error:
            raise InputError(f"The formula failed: {self._restore(str(error))}") from None
        X, coded = (
            np.array(matrix[:, 1:], np.float64, order="F"),
            matrix.model_spec.column_names[1:],
        )
        names = [self._restore(name).replace("[T.", "[") for name in coded]
        sources = [frozenset(self.variables[int(k)] for k in ALIAS.findall(name)) for name in coded]
        gaps = {x: table[list(x)].isna().any(axis=1).to_numpy(bool) for x in set(sources)}
        for name, values, source in zip(names, X.T, sources, strict=True):
            absent = gaps[source]
            if (undefined := ~np.isfinite(values) & ~absent).any():
                raise InputError(
                    f"The term {name} is not a finite number in {undefined.sum()} row(s). "
                    "Change the formula, or remove those rows."
                )
            values[absent] = np.nan
        return X, names, sources, replace(self, terms=matrix.model_spec)

    def _restore(self, text: str) -> str:
        return ALIAS.sub(lambda alias: str(self.variables[int(alias[1])]), text)


def _poly(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """formulaic's, which would scale rounding errors up to covariates past the highest degree."""
    from formulaic.transforms import poly

    if not raw and not _state and degree >= (n_values := pd.Series(x).nunique()):
        raise ValueError(f"the degree must be below the number of distinct values, {n_values}")
    return poly(x, degree, raw, _state=_state)


def _scale(x: Any, center: Any = True, scale: Any = True, _state: Any = None) -> Any:
    """formulaic's, with the mean and standard deviation of the values that are not missing."""
    from formulaic import transforms

    if not _state:
        transforms.scale(pd.DataFrame(x).dropna(), center, scale, _state=_state)
    return transforms.scale(x, center, scale, _state=_state)


def _center(x: Any, _state: Any = None) -> Any:
    return _scale(x, scale=False, _state=_state)


def _adds_conditions(code: str) -> bool:
    def is_condition(node: ast.expr) -> bool:
        is_logic = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr | ast.Invert)
        return is_logic or isinstance(node, ast.Compare)

    sums = (
        node
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)
    )
    return any(is_condition(node.left) and is_condition(node.right) for node in sums)
