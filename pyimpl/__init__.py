"""Causal effect estimators in Python. None of them needs R."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from pyimpl import datasets as datasets
    from pyimpl import designs as designs
    from pyimpl import diagnostics as diagnostics
    from pyimpl import heterogeneity as heterogeneity
    from pyimpl import learners as learners
    from pyimpl.bart import BART as BART
    from pyimpl.bart import BCF as BCF
    from pyimpl.causal_forest import CausalForest as CausalForest
    from pyimpl.causal_forest import CausalTree as CausalTree
    from pyimpl.data import Data as Data
    from pyimpl.difference import DifferenceInMeans as DifferenceInMeans
    from pyimpl.dml import DML as DML
    from pyimpl.double_selection import DoubleSelection as DoubleSelection
    from pyimpl.errors import EstimationWarning as EstimationWarning
    from pyimpl.errors import InputError as InputError
    from pyimpl.estimator import Estimator as Estimator
    from pyimpl.gaussian_process import GaussianProcess as GaussianProcess
    from pyimpl.matching import Matching as Matching
    from pyimpl.metalearners import DRLearner as DRLearner
    from pyimpl.metalearners import IPWLearner as IPWLearner
    from pyimpl.metalearners import RLearner as RLearner
    from pyimpl.metalearners import SLearner as SLearner
    from pyimpl.metalearners import TLearner as TLearner
    from pyimpl.metalearners import XLearner as XLearner
    from pyimpl.ols import OLS as OLS
    from pyimpl.result import Result as Result
    from pyimpl.weighting import AIPW as AIPW
    from pyimpl.weighting import IPW as IPW
    from pyimpl.weighting import TMLE as TMLE
    from pyimpl.weighting import PlugIn as PlugIn
    from pyimpl.weighting.kernel import KernelRegression as KernelRegression
else:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "bart": ["BART", "BCF"],
            "causal_forest": ["CausalForest", "CausalTree"],
            "data": ["Data"],
            "datasets": [],
            "designs": [],
            "diagnostics": [],
            "difference": ["DifferenceInMeans"],
            "dml": ["DML"],
            "double_selection": ["DoubleSelection"],
            "errors": ["EstimationWarning", "InputError"],
            "estimator": ["Estimator"],
            "gaussian_process": ["GaussianProcess"],
            "heterogeneity": [],
            "learners": [],
            "matching": ["Matching"],
            "metalearners": [
                "SLearner",
                "TLearner",
                "XLearner",
                "IPWLearner",
                "DRLearner",
                "RLearner",
            ],
            "ols": ["OLS"],
            "result": ["Result"],
            "weighting": ["AIPW", "IPW", "PlugIn", "TMLE"],
            "weighting.kernel": ["KernelRegression"],
        },
    )
    __all__ = __dir__()
