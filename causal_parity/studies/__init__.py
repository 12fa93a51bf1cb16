"""Monte Carlo studies: is an estimator right, and which is best on data like yours?"""

from causal_parity.studies.result import StudyResult
from causal_parity.studies.study import Study

__all__ = ["Study", "StudyResult"]
