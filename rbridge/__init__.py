"""The same estimators in R, through rpy2 in a worker process. Importing this starts no R."""

from rbridge.call import evaluate, fit, script
from rbridge.errors import RError, RUnavailableError, RWarning
from rbridge.install import versions
from rbridge.worker import stop

__all__ = [
    "RError",
    "RUnavailableError",
    "RWarning",
    "evaluate",
    "fit",
    "script",
    "stop",
    "versions",
]
