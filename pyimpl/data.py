"""The data of one analysis, checked and coded once for both paths."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from pyimpl import columns
from pyimpl import covariates as coding
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.options import Estimand, conform

Names: TypeAlias = Hashable | Sequence[Hashable]
Missing: TypeAlias = Literal["raise", "drop", "keep"]


class Data:
    """A table and the role of each column. The caller's frame is never changed.

    `covariates` is a list of columns or the right side of a formula. `missing="drop"` drops
    incomplete rows and counts them; `"keep"` passes missing covariates on to learners that take
    them. `treatment`, `instrument` and `cluster` may each be a list, for the estimators that
    allow several.

    The arrays are read-only float64: `y`, `d` (the first treatment), `X` (column-major, no
    intercept), `treatments` and `instruments` (a column each) and `weights` (or None).
    `clusters` has a column of codes per cluster variable, numbered by first appearance.
    """

    def __init__(
        self,
        frame: Any,
        *,
        outcome: Hashable,
        treatment: Names,
        covariates: str | Sequence[Hashable],
        weights: Hashable | None = None,
        cluster: Names | None = None,
        instrument: Names | None = None,
        missing: Missing = "raise",
    ) -> None:
        table = columns.to_pandas(frame)
        self.missing: Missing = conform(missing, Missing, "missing")
        self.outcome, self.weights_name = outcome, weights
        self.treatment_names = _listed(treatment)
        self.cluster_names = _listed(cluster)
        self.instrument_names = _listed(instrument)
        self.covariates = covariates if isinstance(covariates, str) else _listed(covariates)
        if not self.treatment_names:
            raise InputError("treatment must name a column.")
        required = [outcome, *self.treatment_names, *self.instrument_names]
        required += [*_listed(weights), *self.cluster_names]
        columns.require(table, required)
        variables = coding.variables(table, self.covariates)
        self._refuse_shared_roles(variables)

        required += [] if missing == "keep" else variables
        self.n_dropped = 0
        if missing == "drop":
            incomplete = np.logical_or.reduce([coding.is_missing(table[c]) for c in required])
            table, self.n_dropped = table[~incomplete], int(incomplete.sum())
        else:
            coding.refuse_missing(table, required, ', or pass missing="drop"')
        if table.empty:
            raise InputError("The data have no complete rows.")

        self.frame = table
        self.n_obs = len(table)
        self.y = _frozen(columns.outcome(table[outcome]).copy())
        self.treatments = self._matrix(self.treatment_names)
        self.instruments = self._matrix(self.instrument_names)
        self.d = self.treatments[:, 0]
        self.weights = None if weights is None else self._weights(weights)
        self.clusters = np.empty((self.n_obs, len(self.cluster_names)), dtype=np.intp)
        for codes, name in zip(self.clusters.T, self.cluster_names, strict=True):
            codes[:] = columns.distinct(table[name])[0]
        self._design = coding.build(table, self.covariates)
        self.X, self.names = self._design.X, self._design.names

    @classmethod
    def from_arrays(
        cls,
        y: Any,
        treatment: Any,
        X: Any,
        *,
        weights: Any = None,
        cluster: Any = None,
        instrument: Any = None,
        missing: Missing = "raise",
    ) -> Self:
        """Data from arrays, matched by position. The columns are named y, d, x1, x2, ..."""
        given = {"y": y, "d": treatment, "x": X, "w": weights, "cluster": cluster, "z": instrument}
        parts = {name: _part(name, part) for name, part in given.items() if part is not None}
        if len({len(part) for part in parts.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(part)}" for name, part in parts.items())
            raise InputError(f"The arrays must have the same number of rows: {lengths}.")
        names = {name: list(parts[name]) if name in parts else [] for name in given}
        if len(names["y"]) != 1 or len(names["w"]) > 1:
            raise InputError("y and weights must each be one column.")
        return cls(
            pd.concat(parts.values(), axis=1),
            outcome="y",
            treatment=names["d"],
            covariates=names["x"],
            weights=None if weights is None else "w",
            cluster=names["cluster"],
            instrument=names["z"],
            missing=missing,
        )

    def roles(self) -> dict[str, Any]:
        """The keyword arguments that build this `Data` from its frame."""
        return {
            "outcome": self.outcome,
            "treatment": list(self.treatment_names),
            "covariates": self.covariates,
            "weights": self.weights_name,
            "cluster": list(self.cluster_names),
            "instrument": list(self.instrument_names),
            "missing": self.missing,
        }

    def subset(self, rows: Any) -> Self:
        """The same analysis on some rows, given as a mask or as positions."""
        if isinstance(rows, pd.Series) and rows.dtype == bool and rows.index.is_unique:
            rows = rows.reindex(self.index)  # it may cover the dropped rows too
        chosen = np.atleast_1d(rows)
        is_mask = chosen.dtype == bool and len(chosen) == self.n_obs
        is_positions = chosen.dtype.kind in "iu" and (chosen < self.n_obs).all()
        if is_positions and len(chosen) > 2 and is_binary(chosen):
            raise InputError("rows holds only 0 and 1. For a mask, use .astype(bool).")
        if not (is_mask or is_positions):
            raise InputError(
                f"rows must be True or False for each of the {self.n_obs:,} rows in use, "
                "or positions among them."
            )
        return type(self)(self.frame.iloc[chosen], **self.roles())

    @property
    def index(self) -> "pd.Index[Any]":
        """The caller's labels of the rows in use."""
        return self.frame.index

    @property
    def treatment(self) -> Hashable:
        """The name of the (first) treatment."""
        return self.treatment_names[0]

    @property
    def units(self) -> Ints:
        """The number of each row's sampling unit: its cluster, or else itself."""
        return self.clusters[:, 0] if self.cluster_names else np.arange(self.n_obs)

    @property
    def row_weights(self) -> Floats:
        """`weights`, or 1 for each row."""
        return np.ones(self.n_obs) if self.weights is None else self.weights

    def target(self, estimand: Estimand) -> Bools:
        """The rows that an estimand averages over."""
        return np.asarray(self.d != {"ATE": np.nan, "ATT": 0, "ATC": 1}[estimand])

    def column(self, name: Hashable) -> Floats:
        """Any complete numeric column of the frame, such as a score of the user's."""
        return _frozen(columns.numbers(self._complete(name)).copy())

    def groups(self, name: Hashable) -> "tuple[Ints, pd.Index[Any]]":
        """Any complete column as codes and their sorted labels."""
        codes, labels = pd.factorize(self._complete(name), sort=True)
        return codes, pd.Index(labels, name=name)

    def design(
        self, covariates: str | Sequence[Hashable], *, for_learner: bool = False
    ) -> coding.Design:
        """Another set of covariates on the same rows. Only a learner's can keep missing values."""
        variables = coding.variables(self.frame, covariates)
        self._refuse_shared_roles(variables)
        if not (for_learner and self.missing == "keep"):
            coding.refuse_missing(self.frame, variables)
        return coding.build(self.frame, covariates)

    def columns_of(self, covariate: Hashable) -> list[int]:
        """The columns of `X` with this name, or else those that code this covariate alone."""
        if covariate in self.names:
            return [self.names.index(covariate)]
        found = [k for k, source in enumerate(self._design.sources) if source == {covariate}]
        if not found and covariate not in self._design.levels:
            known = ", ".join(map(repr, self._design.levels))
            raise InputError(f"{covariate!r} is not among the covariates: {known}.")
        if not found and any(covariate in source for source in self._design.sources):
            raise InputError(
                f"{covariate!r} enters the covariates only together with other columns. "
                "Add it as a term of its own."
            )
        return found

    def encode(self, frame: Any) -> Floats:
        """`X` for new rows: a table with the covariates, or an array of them in order."""
        if isinstance(frame, np.ndarray | list):
            frame, names = _part("x", frame), list(self._design.levels)
            if frame.shape[1] != len(names):
                raise InputError(
                    f"Expected {len(names)} columns; got {frame.shape[1]}. Pass a table, or "
                    f"rows of {', '.join(map(str, names))}."
                )
            frame = frame.set_axis(names, axis=1)
        return self._design.encode(columns.to_pandas(frame))

    def __repr__(self) -> str:
        roles = (f"{role}={value!r}" for role, value in self.roles().items() if value)
        return f"Data(<{self.n_obs:,} rows>, {', '.join(roles)})"

    def _complete(self, name: Hashable) -> columns.Column:
        columns.require(self.frame, [name])
        coding.refuse_missing(self.frame, [name])
        return self.frame[name]

    def _matrix(self, names: tuple[Hashable, ...]) -> Floats:
        matrix = np.empty((self.n_obs, len(names)), order="F")
        for values, name in zip(matrix.T, names, strict=True):
            values[:] = columns.indicator(self.frame[name])
        return _frozen(matrix)

    def _weights(self, name: Hashable) -> Floats:
        weights = self.column(name)
        if (unusable := weights <= 0).any():
            raise InputError(
                f"Weights {name!r} must be positive, but {unusable.sum()} are not, first in row "
                f"{columns.row_label(self.frame[name], unusable)}. Remove those rows."
            )
        return weights

    def _refuse_shared_roles(self, variables: Sequence[Hashable]) -> None:
        seen: dict[Hashable, str] = {}
        for role, names in [
            ("the outcome", [self.outcome]),
            ("a treatment", self.treatment_names),
            ("an instrument", self.instrument_names),
            ("a covariate", variables),
        ]:
            for name in names:
                if name in seen:
                    raise InputError(
                        f"Column {name!r} is both {seen[name]} and {role}. Give it one role."
                    )
                seen[name] = role


def is_binary(values: Floats) -> bool:
    """Whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())


def _listed(names: Any) -> tuple[Hashable, ...]:
    if names is None:
        return ()
    if isinstance(names, set):  # the order of a set changes from run to run
        return tuple(sorted(names, key=str))
    return tuple(names) if pd.api.types.is_list_like(names) else (names,)


def _part(prefix: str, values: Any) -> pd.DataFrame:
    if not isinstance(values, pd.DataFrame | pd.Series | pd.Categorical):
        values = np.asarray(values)
        if values.ndim not in (1, 2):
            raise InputError(f"{prefix} must have one or two dimensions; got {values.ndim}.")
    part = pd.DataFrame(values, copy=False).reset_index(drop=True)
    if part.shape[1] == 1 and prefix != "x":
        return part.set_axis([prefix], axis=1)
    return part.set_axis([f"{prefix}{k + 1}" for k in range(part.shape[1])], axis=1)


def _frozen(values: Floats) -> Floats:
    values.flags.writeable = False
    return values
