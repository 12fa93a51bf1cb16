"""A DoubleML model's `$fit()` as `DML`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from causal_parity.migration import from_mlr3
from causal_parity.migration.capture import Record, settings
from causal_parity.migration.check import given_stages
from causal_parity.migration.translation import Table, Translation, seed_of
from causal_parity.stages import Stage
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.dml import DML, DMLResult
from pyimpl.errors import InputError
from pyimpl.learners import Forest, Lasso, Learner, Linear, Logit
from rbridge.code import from_r
from rbridge.learners import twin
from rbridge.wrappers import doubleml

MODELS = {name: model for model, name in doubleml.CLASSES.items()}
PARTIAL_OUT = {flags: ours for ours, flags in doubleml.PARTIAL_OUT.items()}


def translate(record: Record) -> Translation:
    facts = record.facts
    model = MODELS.get(facts["class"][0])
    if model is None:
        raise InputError(f"The model {facts['class'][0]} has no counterpart.")
    table = (*doubleml.ARGUMENTS[model], *doubleml.SUBGROUPS)
    chosen = settings(facts["settings"])
    options: dict[str, Any] = {"model": model} | from_r(table, chosen)
    if chosen.get("partialZ"):
        options["partial_out"] = PARTIAL_OUT[chosen["partialX"], True]
    in_r = {
        target: facts["learners"][slot]
        for target, slot in doubleml.learner_slots(DML(**options)).items()
        if slot in facts["learners"]
    }
    learners = {
        _option(target): from_mlr3.learner(theirs["key"][0], settings(theirs["settings"]))
        for target, theirs in in_r.items()
    }
    data, notes = _data(record, list(learners.values()))
    estimator = DML(**options).replace(**learners)
    for role in estimator.roles(data):
        if role.binary and in_r[role.target]["key"][0].startswith("regr."):
            regression = role.learner.replace(task="regression")
            estimator = estimator.replace(**{_option(role.target): regression})

    folds = doubleml.read_folds(facts["cells"], estimator, data)
    # Only the lasso's inner folds follow R's stream, from where `$fit()` found it.
    draws = any(
        isinstance(one, Lasso) and isinstance(one.penalty, str) for one in learners.values()
    )
    split, at_fit = facts["split"], seed_of(facts["state"])
    at_split = split and seed_of(split["before"])
    is_one_stream = at_split is not None and (not draws or seed_of(split["after"]) == at_fit)
    seed = at_split if is_one_stream else at_fit if draws else None
    estimator = estimator.replace(seed=seed or 0)
    roles = estimator.roles(data)
    twins = [twin(role.learner, role.binary) for role in roles]
    is_random = (
        not all(found and found.exact for found in twins)
        or (draws and (seed is None or not facts["trains_in_order"].item()))
        # mlr3 sorts other treatments and instruments in among the covariates; we put them last.
        or (len(data.treatment_names) > 1 and not _are_linear(list(learners.values())))
        or not _are_linear([role.learner for role in roles if role.target == "first_stage"])
    )

    predictions: dict[str, Floats] = {}
    stages: tuple[Stage, ...] = ()
    if is_random:
        predictions = _predictions(facts["predictions"], estimator, data)
        result = estimator.fit(data, folds=folds, predictions=predictions, progress=False)
        stages = given_stages(result, facts["estimate"], facts["std_error"])
    return Translation(
        estimator=estimator,
        spelled=[*options, *learners, "seed"],
        data=data,
        given={} if is_one_stream or estimator.n_folds == 1 else {"folds": folds},
        estimate=facts["estimate"],
        std_error=facts["std_error"],
        earlier={"folds": (_cells, [one.cells for one in folds])},
        is_random=is_random,
        given_stages=stages,
        predictions=predictions,
        notes=notes,
    )


def _option(target: str) -> str:
    return "instrument_learner" if target == "first_stage" else f"{target}_learner"


def _data(record: Record, learners: list[Learner]) -> tuple[Data, tuple[str, ...]]:
    """The data, with each factor as the learners read it."""
    columns = {role: record.columns(role) for role in record.facts["columns"]}
    factors = [one.name for one in columns["covariates"] if one.dtype == "category"]
    notes: tuple[str, ...] = ()
    if factors and not _are_linear(learners):
        listed = ", ".join(map(repr, factors))
        if not all(isinstance(learner, Forest) for learner in learners):
            raise InputError(
                f"These learners split or code the factor(s) {listed} in ways of their own. "
                "Give them dummies, from model.matrix."
            )
        notes = (f"ranger reads a factor as the numbers of its levels, so {listed} hold(s) those.",)
        columns["covariates"] = [
            (one.cat.codes + 1).where(one.notna()).rename(str(one.name))
            if one.name in factors
            else one
            for one in columns["covariates"]
        ]
    table = Table()
    return table.data(
        **{role: table.add(some, reuse=True) for role, some in columns.items()}
    ), notes


def _are_linear(learners: list[Learner]) -> bool:
    return all(isinstance(learner, Linear | Logit) for learner in learners)


def _cells(result: DMLResult) -> Any:
    return [split.cells for split in result.folds]


def _predictions(passes: Mapping[str, Any], estimator: DML, data: Data) -> dict[str, Floats]:
    """R's predictions, which it makes repeat by repeat and treatment by treatment."""
    predictions = {}
    for role in estimator.roles(data):
        name = doubleml.nuisance_name(role, estimator, data)
        if role.target == "instrument":  # several are the columns of one matrix
            name = doubleml.LEARNERS[estimator.model]["instrument"]
        columns = [one[name].reshape(data.n_obs, -1)[:, role.instrument] for one in passes.values()]
        predictions[role.name] = np.array(columns).T.reshape(data.n_obs, estimator.n_repeats, -1)
    return predictions
