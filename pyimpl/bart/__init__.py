"""Bayesian additive regression trees and Bayesian causal forests, on one sampler."""

from pyimpl.bart.estimators import BART, BCF
from pyimpl.bart.result import BARTResult
from pyimpl.bart.summary import Draws

__all__ = ["BART", "BCF", "BARTResult", "Draws"]
