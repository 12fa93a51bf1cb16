"""The `DML` specification, and what it refuses."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.data import Data, is_binary
from pyimpl.dml.fit import fit
from pyimpl.dml.result import DMLResult
from pyimpl.dml.roles import Role, roles
from pyimpl.dml.solve import Convention, Procedure
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature, require_aligned, require_arms
from pyimpl.folds import Folds
from pyimpl.learners.forest import Forest
from pyimpl.learners.scikit import LearnerLike
from pyimpl.multiple_testing import Multiplier
from pyimpl.options import Clip, Range, Seed, suggest
from pyimpl.runtime import Runtime

MAX_PREDICTIONS = 200_000_000


class DML(Estimator[DMLResult]):
    """Double machine learning: cross-fitted nuisances in an orthogonal score.

    `fit` also takes `folds` (a label per row, or a column of labels per repeat) and
    `predictions` (a dict of out-of-fold predictions by nuisance, as a result has).
    """

    model: Literal["irm", "plr", "pliv", "iivm"] = "irm"
    outcome_learner: LearnerLike = Forest()
    treatment_learner: LearnerLike = Forest()
    instrument_learner: LearnerLike | None = None  # by default, the treatment's
    adjusted_outcome_learner: LearnerLike | None = None  # by default, the outcome's
    n_folds: Annotated[int, Range(1, 100_000)] = 5
    n_repeats: Annotated[int, Range(1, 10_000)] = 1
    clip: Clip = 0.01
    pool_arms: bool = False  # one outcome model, with the arm as a covariate
    score: Literal["partialling_out", "iv_type"] = "partialling_out"
    partial_out: Literal["covariates", "instruments", "both"] = "covariates"
    procedure: Procedure = "dml2"
    cross_fit: bool = True
    stratify: bool = False
    always_takers: bool = True
    never_takers: bool = True
    bootstrap: Multiplier | None = None
    n_bootstrap: Annotated[int, Range(1, 1_000_000)] = 500
    convention: Convention = "r"
    seed: Seed = 0

    def roles(self, data: Data) -> list[Role]:
        """The nuisances that this model fits on `data`."""
        return roles(self, data)

    def given_folds(self, data: Data, folds: Any) -> list[Folds]:
        """The caller's folds, one split per repeat."""
        require_aligned(data, folds, "folds")
        splits = Folds.given(folds, data.clusters)
        if len(splits) != self.n_repeats or {split.n_folds for split in splits} != {self.n_folds}:
            raise InputError(
                f"folds holds {len(splits)} split(s) into {splits[0].n_folds} folds, but "
                f"n_repeats={self.n_repeats} and n_folds={self.n_folds}. Make them agree."
            )
        return splits

    def given_predictions(self, data: Data, predictions: Any) -> dict[str, Floats]:
        """The caller's predictions, each as an array of rows by repeats by treatments."""
        if not isinstance(predictions, Mapping):
            raise InputError("predictions must be a dict of arrays, by the name of each nuisance.")
        planned = {role.name: role for role in self.roles(data)}
        shape = (data.n_obs, self.n_repeats, len(data.treatment_names))
        arrays: dict[str, Floats] = {}
        for name, values in predictions.items():
            if name not in planned:
                raise InputError(f"This model has no nuisance {name!r}. {suggest(name, planned)}")
            require_aligned(data, values, what := f"predictions[{name!r}]")
            values = np.asarray(values)
            if values.shape == (data.n_obs,):  # known values are the same in every repeat
                values = np.repeat(values[:, None], self.n_repeats, axis=1)
            if values.dtype.kind not in "fiub" or values.squeeze().shape != _squeezed(shape):
                raise InputError(f"{what} must be numbers of shape {_squeezed(shape)}.")
            if np.isinf(values).any() or (self.cross_fit and np.isnan(values).any()):
                raise InputError(f"{what} has missing or infinite values.")
            if name == self.propensity_nuisance and ((values < 0) | (values > 1)).any():
                raise InputError(f"{what} must be probabilities, from 0 to 1.")
            for other in planned.values():
                if other.family == planned[name].family and other.name not in predictions:
                    raise InputError(f"{what} needs predictions[{other.name!r}] beside it.")
            arrays[name] = values.astype(np.float64).reshape(shape)
        return arrays

    def strata(self, data: Data) -> Any:
        """What stratified folds balance: the treatment, crossed with IIVM's instrument."""
        return (data.d + 2 * data.instruments[:, 0] if self.model == "iivm" else data.d).astype(int)

    @property
    def propensity_nuisance(self) -> str | None:
        """The nuisance that is clipped and divided by."""
        return {"irm": "treatment", "iivm": "instrument"}.get(self.model)

    def _validate(self) -> None:
        one_split = not self.cross_fit or self.n_folds == 1
        conflicts = {
            'estimand needs model="irm": the other models have one effect each': (
                self.estimand != "ATE" and self.model != "irm"
            ),
            'score="iv_type" needs model="plr" or "pliv"': (
                self.score == "iv_type" and self.propensity_nuisance
            ),
            'partial_out needs model="pliv" with its default score': (
                self.partial_out != "covariates"
                and (self.model != "pliv" or self.score == "iv_type")
            ),
            'pool_arms needs model="irm" or "iivm": the others have one outcome model anyway': (
                self.pool_arms and not self.propensity_nuisance
            ),
            'always_takers and never_takers need model="iivm"': (
                not (self.always_takers and self.never_takers) and self.model != "iivm"
            ),
            "cross_fit=False needs n_folds=2 (one half trains) or n_folds=1 (no split)": (
                not self.cross_fit and self.n_folds > 2
            ),
            "n_repeats and stratify need cross-fitting over at least 2 folds": (
                one_split and (self.n_repeats > 1 or self.stratify)
            ),
        }
        for conflict, is_present in conflicts.items():
            if is_present:
                raise InputError(f"DML: {conflict}.")

    def _honours(self) -> set[Feature]:
        features: set[Feature] = {"weights", "missing covariates"}
        if self.cross_fit and self.n_folds > 1 and not (self.bootstrap or self.stratify):
            features |= {"clusters", "two-way clusters"}
        if self.model in ("pliv", "iivm"):
            features.add("instruments")
        if self.model in ("plr", "pliv"):
            features |= {"several treatments", "a treatment that is not binary"}
        return features

    def _check(self, data: Data, *, folds: Any = None, predictions: Any = None) -> None:
        self._check_instruments(data)
        if not data.names:
            raise InputError("DML needs at least one covariate. Without any, use OLS.")
        if self.stratify and not is_binary(data.treatments):
            raise InputError("stratify=True needs a binary treatment.")
        if self.n_folds > (n_units := inference.n_units(data.clusters)):
            units = "clusters" if data.cluster_names else "rows"
            raise InputError(f"n_folds={self.n_folds}, but there are {n_units} {units}.")
        if data.treatments.size * self.n_repeats > MAX_PREDICTIONS:
            raise InputError(
                f"Rows x treatments x repeats is above {MAX_PREDICTIONS:,}. Lower n_repeats."
            )
        if self.propensity_nuisance and folds is None and self.cross_fit:
            require_arms(data.treatment, data.d, self.n_folds)
        if folds is not None:
            self.given_folds(data, folds)
        given = {} if predictions is None else self.given_predictions(data, predictions)
        for role in self.roles(data):
            if role.name in given:
                continue
            for treatment in range(len(data.treatment_names)):
                role.nuisance(data, treatment).check()
            if self.propensity_nuisance and role.target != "outcome" and not role.binary:
                raise InputError(
                    f"{role.learner!r} cannot learn {role.name}: this model needs probabilities. "
                    "Use a classifier, such as Logit() or Forest()."
                )
            if role.projects and role.binary:
                raise InputError(
                    f'With partial_out="both", {role.learner!r} would have to learn the first '
                    "stage's fitted values. Make treatment_learner a regression, and pass this "
                    "one as instrument_learner."
                )

    def _check_instruments(self, data: Data) -> None:
        names = data.instrument_names
        if self.model in ("pliv", "iivm") and not names:
            raise InputError(f"model={self.model!r} needs Data(..., instrument=...).")
        if len(names) > 1 and (self.model == "iivm" or self.score == "iv_type"):
            raise InputError('Several instruments need model="pliv" with its default score.')
        if len(names) > 1 and not self.cross_fit and self.partial_out == "covariates":
            raise InputError("Several instruments need cross_fit=True.")
        for name, z in zip(names, data.instruments.T, strict=True):
            if z.min() == z.max():
                raise InputError(f"Instrument {name!r} is constant.")
            if self.model == "iivm":
                require_arms(name, z, max(self.n_folds, 2))
            for option, arm in [("always_takers", 0), ("never_takers", 1)]:
                if not getattr(self, option) and (defiant := (data.d[z == arm] != arm).sum()):
                    raise InputError(
                        f"{option}=False, but {defiant} row(s) with {name!r} = {arm} have "
                        f"{data.treatment!r} = {1 - arm}."
                    )

    def _fit(
        self, data: Data, runtime: Runtime, *, folds: Any = None, predictions: Any = None
    ) -> DMLResult:
        return fit(self, data, runtime, folds, predictions)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size > 1)
