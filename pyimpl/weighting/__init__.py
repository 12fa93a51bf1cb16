"""Average effects from a propensity model, a model of each arm's outcome, or both."""

from pyimpl.weighting.estimators import AIPW, IPW, PlugIn
from pyimpl.weighting.models import ModelBased
from pyimpl.weighting.result import WeightingResult
from pyimpl.weighting.tmle import TMLE, TMLEResult

__all__ = [
    "AIPW",
    "IPW",
    "TMLE",
    "ModelBased",
    "PlugIn",
    "TMLEResult",
    "WeightingResult",
]
