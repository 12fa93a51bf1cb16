"""Row effects from any prediction method."""

from pyimpl.metalearners.outcome_models import SLearner, TLearner, XLearner
from pyimpl.metalearners.pseudo_outcomes import DRLearner, IPWLearner, RLearner
from pyimpl.metalearners.result import MetaLearnerResult

__all__ = [
    "DRLearner",
    "IPWLearner",
    "MetaLearnerResult",
    "RLearner",
    "SLearner",
    "TLearner",
    "XLearner",
]
