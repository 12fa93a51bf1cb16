"""Summaries of the effect that rest on doubly robust scores, and so hold for any method."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from pyimpl import columns
from pyimpl.arrays import Floats, Ints
from pyimpl.data import Data
from pyimpl.heterogeneity.evidence import held_out, judge, require_baseline
from pyimpl.heterogeneity.linear import LinearEffect
from pyimpl.heterogeneity.tables import group_table, inference_table
from pyimpl.options import Fraction, Range, conform

if TYPE_CHECKING:
    from pyimpl.varying import RowEffects

FEW_VALUES = 10
QUARTILES = 4
GroupCount = Annotated[int, Range(1, 10_000)] | None


def group_effects(
    result: "RowEffects",
    by: Hashable | None = None,
    *,
    n_groups: int | None = None,
    level: float = 0.95,
    evaluation: "RowEffects | None" = None,
) -> pd.DataFrame:
    """The average effect in each group of the column `by`, over the rows of both arms.

    Numbers with more than ten values are cut at their quartiles, or into `n_groups`. Without
    `by`, held-out rows are grouped by their predicted effect.
    """
    conform(n_groups, GroupCount, "n_groups")
    conform(level, Fraction, "level")
    if by is None:
        predicted, evidence = held_out(result, evaluation)
        codes, labels = _quantile_groups(predicted, n_groups, "predicted effect")
    else:
        other = judge(result, evaluation)
        codes, labels = column_groups(other.data, by, n_groups)
        evidence = other.evidence
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    figures = []
    for label, rows in zip(labels, members, strict=True):
        group = evidence.take(rows)
        group.require_both_arms(f"The group {labels.name} = {label}", "Use fewer, larger groups.")
        figures.append((*group.mean(group.scores), group.df))
    estimate, std_error, df = np.array(figures).T
    return group_table(codes, labels, inference_table(estimate, std_error, level, df))


def best_linear_projection(
    result: "RowEffects",
    covariates: str | Sequence[Hashable] | None = None,
    *,
    level: float = 0.95,
    evaluation: "RowEffects | None" = None,
) -> pd.DataFrame:
    """The least-squares line of the true effect in some columns: by default, the covariates."""
    conform(level, Fraction, "level")
    other = judge(result, evaluation)
    design = other.data.design(other.data.covariates if covariates is None else covariates)
    evidence = other.evidence
    line = LinearEffect.fit(design.X, evidence.scores, evidence.weights, evidence.clusters)
    return line.table(design.names, level)


def column_groups(data: Data, by: Hashable, n_groups: int | None) -> "tuple[Ints, pd.Index[Any]]":
    """Each row's group and the groups' labels: a column's values, or ranges of them."""
    require_baseline(data, by)
    codes, labels = data.groups(by)
    if columns.holds_numbers(data.frame[by]) and len(labels) > (n_groups or FEW_VALUES):
        return _quantile_groups(data.column(by), n_groups, by)
    return codes, labels


def _quantile_groups(
    values: Floats, n_groups: int | None, name: Hashable
) -> "tuple[Ints, pd.Index[Any]]":
    """Groups of about equal size, labelled by their least and greatest values. Ties stay whole."""
    cuts = np.quantile(values, np.linspace(0, 1, (n_groups or QUARTILES) + 1)[1:-1])
    codes = pd.factorize(np.searchsorted(cuts, values), sort=True)[0]
    ends = pd.Series(values).groupby(codes).agg(["min", "max"])
    return codes, pd.IntervalIndex.from_arrays(ends["min"], ends["max"], closed="both", name=name)
