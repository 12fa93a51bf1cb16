import dataclasses
import pickle

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pyimpl import DML, OLS, InputError, Matching, learners
from pyimpl.designs import PlantedEffect

NAMES = {"OLS": OLS, "DML": DML, "Matching": Matching, "Forest": learners.Forest}


@pytest.mark.parametrize(
    "value",
    [
        OLS(),
        OLS(estimand="ATT", variance="HC0"),
        Matching(n_matches=np.int64(2), caliper={"it's": 0.2}, exact=["a"]),
        DML(outcome_learner=learners.Forest(n_trees=10), clip=0, seed=-3),
    ],
    ids=repr,
)
def test_an_estimator_is_a_value(value):
    for copy in (eval(repr(value), NAMES), pickle.loads(pickle.dumps(value)), value.replace()):
        assert (copy, hash(copy)) == (value, hash(value))
    assert value.replace(estimand="ATC") != value
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.estimand = "ATC"


def test_the_callers_containers_are_copied():
    caliper = {"age": 0.2}
    matching = Matching(caliper=caliper)
    caliper["age"] = 9
    assert matching.caliper == {"age": 0.2}
    with pytest.raises(TypeError):
        matching.caliper["age"] = 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimand": "ate"}, "estimand must be 'ATE' or 'ATT' or 'ATC'; got 'ate'"),
        ({"n_fold": 3}, "no option 'n_fold'. Did you mean 'n_folds'"),
        ({"n_folds": 0}, "n_folds must be a whole number from 1"),
        ({"n_folds": 2.5}, "whole number"),
        ({"n_folds": True}, "whole number"),
        ({"clip": 0.7}, "clip must be"),
        ({"clip": float("nan")}, "clip must be"),
        ({"stratify": "no"}, "True or False"),
        ({"seed": 2**31}, "seed must be"),
        ({"seed": "1"}, "seed must be"),
        ({"seed": (1, 2)}, "seed must be"),
        ({"outcome_learner": Ridge}, "outcome_learner must be"),
        ({"outcome_learner": "forest"}, "outcome_learner must be"),
        ({"model": "plr", "estimand": "ATT"}, 'estimand needs model="irm"'),
        ({"cross_fit": False}, "n_folds=2"),
    ],
    ids=str,
)
def test_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        DML(**options)


def test_a_missing_option_is_named():
    with pytest.raises(InputError, match="PlantedEffect needs the option data="):
        PlantedEffect(effect=1)
