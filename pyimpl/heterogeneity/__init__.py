"""Analyses of row effects. Each is also a method of every result that has row effects."""

from pyimpl.heterogeneity.averages import best_linear_projection, group_effects
from pyimpl.heterogeneity.plot import plot_effects
from pyimpl.heterogeneity.ranking import RankWeightedEffect, rank_weighted_effect
from pyimpl.heterogeneity.validation import calibration, r_loss

__all__ = [
    "RankWeightedEffect",
    "best_linear_projection",
    "calibration",
    "group_effects",
    "plot_effects",
    "r_loss",
    "rank_weighted_effect",
]
