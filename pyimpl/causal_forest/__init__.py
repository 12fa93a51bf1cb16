"""Effects that vary with the covariates, from honest trees."""

from pyimpl.causal_forest.forest import CausalForest, CausalForestResult
from pyimpl.causal_forest.tree import CausalTree, CausalTreeResult

__all__ = ["CausalForest", "CausalForestResult", "CausalTree", "CausalTreeResult"]
