"""The series logit of Hirano, Imbens and Ridder (2003)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, TypeAlias

import numpy as np

from pyimpl import logistic
from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.learners.base import Learner, Training
from pyimpl.options import Range

MAX_DEGREE = 8
MAX_TERMS = 500
ROWS_PER_TERM = 10

Term: TypeAlias = tuple[int, ...]  # the columns that a monomial multiplies, in order


@dataclass(frozen=True)
class Monomials:
    """Products of the standardised covariates."""

    centre: Floats
    scale: Floats
    terms: tuple[Term, ...]

    def __call__(self, X: Floats) -> Floats:
        Z = (X - self.centre) / self.scale
        basis = np.empty((len(X), len(self.terms)), order="F")
        for column, term in zip(basis.T, self.terms, strict=True):
            column[:] = Z[:, term].prod(axis=1)
        return basis


@dataclass(frozen=True)
class SieveModel:
    degree: int
    basis: Monomials
    logit: logistic.LogitModel

    def predict(self, X: Floats) -> Floats:
        return self.logit.predict(self.basis(X))


class Sieve(Learner):
    """A logit on every product of the covariates up to a total `degree`.

    By default the degree rises from 1 while Akaike's criterion falls and the rarer class has ten
    rows for each term.
    """

    degree: Annotated[int, Range(1, MAX_DEGREE)] | None = None

    def classifies(self, by_default: bool) -> bool:
        return True

    def fit(self, training: Training) -> SieveModel:
        X, y = training.X, training.y
        weights = np.ones(len(y)) if training.weights is None else training.weights
        # A column with k values has only k − 1 powers that differ.
        highest = [len(np.unique(column)) - 1 for column in X.T]
        centre, scale = X.mean(axis=0), np.where(highest, X.std(axis=0), 1)

        def terms(degree: int) -> tuple[Term, ...]:
            every = (term for k in range(1, degree + 1) for term in _terms(highest, k))
            return tuple(islice(every, max(MAX_TERMS, len(highest)) + 1))

        def fitted(degree: int) -> tuple[SieveModel, float]:
            basis = Monomials(centre, scale, terms(degree))
            logit = logistic.logit(expanded := basis(X), y, training.weights, training.runtime)
            p = logit.predict(expanded)
            misfit = -len(y) * np.average(np.log(np.where(y, p, 1 - p)), weights=weights)
            return SieveModel(degree, basis, logit), float(misfit + logit.kept.sum())

        if self.degree is not None:
            if self.degree > 1 and len(terms(self.degree)) > MAX_TERMS:
                raise InputError(
                    f"{self!r} makes more than {MAX_TERMS} terms of {X.shape[1]} covariates. "
                    "Lower the degree."
                )
            return fitted(self.degree)[0]
        most = min(MAX_TERMS, float(min(y.sum(), len(y) - y.sum())) / ROWS_PER_TERM)
        best, criterion = fitted(1)
        for degree in range(2, MAX_DEGREE + 1):
            if not len(best.basis.terms) < len(terms(degree)) <= most:
                break
            larger, its_criterion = fitted(degree)
            if its_criterion >= criterion:
                break
            best, criterion = larger, its_criterion
        return best


def _terms(highest: list[int], degree: int, first: int = 0) -> Iterator[Term]:
    """The monomials of exactly this degree in the columns from `first` on."""
    if degree == 0:
        yield ()
        return
    for column in range(first, len(highest)):
        for power in range(min(degree, highest[column]), 0, -1):
            for rest in _terms(highest, degree - power, column + 1):
                yield (column,) * power + rest
