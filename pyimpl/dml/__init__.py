"""Double machine learning (Chernozhukov et al. 2018)."""

from pyimpl.dml.estimator import DML
from pyimpl.dml.result import DMLResult

__all__ = ["DML", "DMLResult"]
