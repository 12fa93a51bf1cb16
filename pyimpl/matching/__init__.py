"""Nearest-neighbour matching."""

from pyimpl.matching.estimator import Matching
from pyimpl.matching.result import MatchingResult

__all__ = ["Matching", "MatchingResult"]
