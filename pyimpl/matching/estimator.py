"""The options of matching, and what they mean for a given table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import numpy as np
import pandas as pd

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.learners.linear import Logit
from pyimpl.learners.scikit import LearnerLike
from pyimpl.matching.result import MatchingResult, flat_labels
from pyimpl.matching.sets import MAX_PAIRS
from pyimpl.options import IMPUTED_ARMS, Count, Covariates, NonNegative, Positive, Range, Seed
from pyimpl.runtime import Runtime

SCORES = ("propensity", "logit_propensity")
LOGIT = Logit()
N_FOLDS = 5  # for the scores of a learner
Metric: TypeAlias = (
    Literal["inverse_variance", "mahalanobis", "propensity", "logit_propensity", "genetic"]
    | tuple[tuple[float, ...], ...]
)
Restriction: TypeAlias = tuple[Hashable, Hashable] | tuple[Hashable, Hashable, NonNegative]


@dataclass(frozen=True)
class Layout:
    """The matching columns: the score, if there is one, and then these `columns` of `Data.X`."""

    columns: list[int]
    names: list[str]
    calipers: Floats  # in standard deviations; infinite where there is none
    exact: Bools
    matrix: Floats | None  # the metric on standardised columns, where the options fix it

    @property
    def exact_columns(self) -> list[int]:
        """The columns of `Data.X` that are matched exactly."""
        exact = self.exact[len(self.names) - len(self.columns) :]
        return [k for k, is_exact in zip(self.columns, exact, strict=True) if is_exact]


class Matching(Estimator[MatchingResult]):
    """Impute each row's missing outcome from its nearest neighbours in the other arm.

    The bias adjustment and the variance are those of Abadie and Imbens (2006, 2011, 2016).
    `docs/matching.md` describes each option. `fit(data, propensity=...)` takes known scores.
    """

    n_matches: Count = 1
    metric: Metric = "inverse_variance"
    bias_adjust: bool = False
    bias_covariates: Covariates | None = None
    variance_matches: Annotated[int, Range(0)] = 2
    population: bool = True
    caliper: Positive | Mapping[Hashable, Positive] | None = None
    exact: tuple[Hashable, ...] = ()
    by: tuple[Hashable, ...] = ()
    common_support: bool = False
    restrict: tuple[Restriction, ...] = ()
    replacement: bool = True
    ties: Literal["keep", "random"] = "keep"
    tie_tolerance: NonNegative = 1e-5
    treatment_learner: LearnerLike = LOGIT
    propensity: str | None = None
    balance_covariates: Covariates | None = None
    n_generations: Count = 50
    seed: Seed = 0

    smallest_arm: ClassVar[int] = 1

    @property
    def keeps_ties(self) -> bool:
        """Without replacement, ties are always broken."""
        return self.replacement and self.ties == "keep"

    @property
    def pools(self) -> list[int]:
        """The arms that matches come from."""
        return list(IMPUTED_ARMS[self.estimand])

    @property
    def score_scale(self) -> str | None:
        """The scale on which the propensity score is a matching column, if it is one."""
        return next(iter(self._scales()), None)

    def allows_for_score(self, data: Data) -> bool:
        """Whether the theory of matching on a fitted logit's score covers this fit."""
        return self.metric in SCORES and self.population and data.weights is None

    def layout(self, data: Data) -> Layout:
        """Which columns are matched on, and how."""
        widths = self.caliper if isinstance(self.caliper, Mapping) else {}
        bounded = {
            k: width
            for name, width in widths.items()
            if name not in SCORES
            for k in data.columns_of(name)
        }
        exact = {k for name in self.exact for k in data.columns_of(name)}
        on_score = self.metric in SCORES
        columns = sorted({*bounded, *exact}) if on_score else list(range(len(data.names)))
        everywhere = self.caliper if isinstance(self.caliper, float) else np.inf
        score = [] if self.score_scale is None else [self.score_scale]
        calipers = [widths.get(name, everywhere) for name in score]
        calipers += [bounded.get(k, everywhere) for k in columns]
        matrix = None if isinstance(self.metric, str) else np.array(self.metric)
        if on_score and set(bounded) - exact:
            matrix = np.diag([1.0] + [float(k in exact) for k in columns])
        return Layout(
            columns,
            score + [data.names[k] for k in columns],
            np.array(calipers),
            np.array([False] * len(score) + [k in exact for k in columns], dtype=bool),
            matrix,
        )

    def groups(self, data: Data) -> Ints:
        """Each row's group of `by`, numbered as R's `interaction` orders them."""
        groups = np.zeros(data.n_obs, dtype=np.int64)
        for name in reversed(self.by):
            codes, labels = data.groups(name)
            groups = np.unique(groups * len(labels) + codes, return_inverse=True)[1]
        return groups

    def restrictions(self, data: Data) -> tuple[Ints, Floats]:
        """The two positions of each restricted pair, and its distance: infinite if forbidden."""
        if not self.restrict:
            return np.empty((2, 0), dtype=np.int64), np.empty(0)
        if not data.index.is_unique:
            raise InputError("restrict needs unique row labels. Call reset_index() on the frame.")
        labels = pd.Series([label for rule in self.restrict for label in rule[:2]], dtype=object)
        rows = flat_labels(data).get_indexer(pd.Index(labels))
        if (rows < 0).any():
            unknown = labels[rows.argmin()]
            raise InputError(f"restrict names row {unknown!r}, which is not among the row labels.")
        pairs = np.sort(rows.reshape(-1, 2), axis=1)
        if (pairs[:, 0] == pairs[:, 1]).any():
            raise InputError("restrict pairs a row with itself. Give two different rows.")
        distances = np.array([(*rule, np.inf)[2] for rule in self.restrict], dtype=float)
        last = ~pd.DataFrame(pairs).duplicated(keep="last").to_numpy()
        return pairs[last].T, distances[last]

    def _scales(self) -> set[str]:
        named = [self.metric, *(self.caliper if isinstance(self.caliper, Mapping) else ())]
        return {scale for scale in SCORES if scale in named}

    def _validate(self) -> None:
        problems = {
            "metric and caliper name the score on two scales. Use one.": len(self._scales()) > 1,
            'propensity or treatment_learner is given but not used. Add metric="propensity".': (
                (self.propensity is not None or self.treatment_learner != LOGIT)
                and not self._scales()
            ),
            "propensity names known scores, so treatment_learner is not used. Give one.": (
                self.propensity is not None and self.treatment_learner != LOGIT
            ),
            "bias_covariates is given but not used. Add bias_adjust=True.": (
                self.bias_covariates is not None and not self.bias_adjust
            ),
            'balance_covariates is given but not used. Add metric="genetic".': (
                self.balance_covariates is not None and self.metric != "genetic"
            ),
            "common_support cannot be combined with by. Use a caliper.": (
                self.common_support and bool(self.by)
            ),
            "a metric matrix must be square, symmetric and positive semi-definite.": (
                not (isinstance(self.metric, str) or _is_metric(self.metric))
            ),
        }
        for problem, is_present in problems.items():
            if is_present:
                raise InputError(f"Matching: {problem}")

    def _honours(self) -> set[Feature]:
        return {"weights"} if self.keeps_ties else set()

    def _check(self, data: Data, propensity: Any = None) -> None:
        from pyimpl.matching.propensity import check

        if isinstance(self.caliper, Mapping):
            for name in set(SCORES).intersection(self.caliper, data.names):
                raise InputError(
                    f"In caliper, {name!r} means the score, but a covariate has that name too. "
                    "Rename the column."
                )
        layout = self.layout(data)
        if not layout.names:
            raise InputError("Matching needs at least one covariate, or a propensity score.")
        if layout.matrix is not None and len(layout.matrix) != len(layout.names):
            raise InputError(
                f"The metric matrix has {len(layout.matrix)} rows, but there are "
                f"{len(layout.names)} matching columns: {', '.join(layout.names)}."
            )
        for covariates in (self.bias_covariates, self.balance_covariates):
            if covariates is not None and not data.design(covariates).names:
                raise InputError(f"{covariates!r} names no covariate that varies.")
        self.groups(data)
        self.restrictions(data)
        check(self, data, propensity)
        n_pairs = self.n_matches * int(data.target(self.estimand).sum())
        if n_pairs > MAX_PAIRS and not self.keeps_ties:
            raise InputError(
                f"n_matches={self.n_matches:,} lists {n_pairs:,} pairs, above the limit of "
                f"{MAX_PAIRS:,}. Lower it, or keep ties and replacement."
            )
        for arm in self.pools:
            pool, name = data.d == arm, ("control", "treated")[arm]
            if pool.sum() < self.n_matches:
                raise InputError(
                    f"n_matches is {self.n_matches}, but there are {pool.sum()} {name} rows. "
                    "Lower it."
                )
            if data.weights is not None and data.weights[pool].sum() < self.n_matches - 1e-10:
                raise InputError(
                    f"Weights count towards n_matches, and those of the {name} rows total only "
                    f"{data.weights[pool].sum():g}. Rescale {data.weights_name!r} to a mean of 1."
                )

    def _fit(self, data: Data, runtime: Runtime, propensity: Any = None) -> MatchingResult:
        from pyimpl.matching import analysis

        return analysis.fit(self, data, propensity, runtime)


def _is_metric(rows: tuple[tuple[float, ...], ...]) -> bool:
    if not rows or any(len(row) != len(rows) for row in rows):
        return False
    matrix = np.array(rows)
    rounding = 1e-10 * np.abs(matrix).max()
    is_symmetric = np.abs(matrix - matrix.T).max() <= rounding
    return bool(rounding > 0 and is_symmetric and np.linalg.eigvalsh(matrix)[0] >= -rounding)
