"""Turn the estimator calls of an R script into Python that keeps their numbers."""

from causal_parity.migration.report import Call, Migration
from causal_parity.migration.run import migrate

__all__ = ["Call", "Migration", "migrate"]
