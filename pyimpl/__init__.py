"""Causal effect estimators in Python. None of them needs R."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from pyimpl import datasets as datasets
    from pyimpl import diagnostics as diagnostics
    from pyimpl import learners as learners
    from pyimpl.bart import BART as BART
    from pyimpl.bart import BCF as BCF
    from pyimpl.causal_forest import CausalForest as CausalForest
    from pyimpl.causal_forest import CausalTree as CausalTree
    from pyimpl.data import Data as Data
    from pyimpl.dml import DML as DML
    from pyimpl.errors import EstimationWarning as EstimationWarning
    from pyimpl.errors import InputError as InputError
    from pyimpl.estimator import Estimator as Estimator
    from pyimpl.matching import Matching as Matching
    from pyimpl.ols import OLS as OLS
    from pyimpl.result import Result as Result
else:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "bart": ["BART", "BCF"],
            "causal_forest": ["CausalForest", "CausalTree"],
            "data": ["Data"],
            "datasets": [],
            "diagnostics": [],
            "dml": ["DML"],
            "errors": ["EstimationWarning", "InputError"],
            "estimator": ["Estimator"],
            "learners": [],
            "matching": ["Matching"],
            "ols": ["OLS"],
            "result": ["Result"],
        },
    )
    __all__ = __dir__()
