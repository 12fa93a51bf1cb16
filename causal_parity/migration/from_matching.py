"""`Match` and `Matchby` as `Matching`."""

from typing import Any, get_args

import numpy as np

from causal_parity.migration.capture import Record, settings
from causal_parity.migration.translation import DEFAULT_KINDS, Rule, Table, Translation, seed_of
from pyimpl.errors import InputError
from pyimpl.matching import Matching, MatchingResult
from pyimpl.matching.estimator import SCORES
from pyimpl.options import Estimand
from rbridge.wrappers.matching import options_from_r
from rbridge.wrappers.matching_defects import DEFECTS, has_abadie_imbens

R_TOLERANCE = 2.0**-26
PASSED_ON = ("BiasAdjust", "sample")  # what Matchby can hand to Match, group by group
REUSES_MATCHES = "R took its matches from match.out. Here they are found anew, by these options."


def translate(record: Record) -> Translation:
    facts, arguments = record.facts, _arguments(record)
    if not record.columns("Y"):
        raise InputError("The call has no outcome Y, so it estimates no effect.")
    notes = [REUSES_MATCHES] if facts["reuses_matches"].item() else []
    if arguments["estimand"] not in get_args(Estimand):
        notes.append(f"R does not know the estimand {arguments['estimand']!r}, and gave the ATT.")
        arguments["estimand"] = "ATT"
    # In a caliper by column, these names would mean a score that `Matching` fits itself.
    table = Table(reserved=SCORES if np.size(arguments["caliper"]) > 1 else ())
    outcome, treatment, covariates = (table.add(record.columns(role)) for role in ("Y", "Tr", "X"))
    options = options_from_r(arguments, covariates)
    options["by"] = table.add(record.columns("by"), reuse=True)
    if options.get("bias_adjust") and record.columns("Z"):
        adjusted_for = table.add(record.columns("Z"), reuse=True)
        options["bias_covariates"] = None if adjusted_for == covariates else adjusted_for
    weights = table.add(record.columns("weights"), reuse=True)
    estimator, seed = Matching(**options), _seed(facts["state"])
    if not estimator.keeps_ties:
        estimator = estimator.replace(seed=seed or 0)

    is_random = not estimator.keeps_ties and seed is None
    r_pairs = _in_order(facts["treated"] - 1, facts["control"] - 1)
    is_paired = facts["std_error"] is None
    return Translation(
        estimator=estimator,
        spelled=[*options, *(() if estimator.keeps_ties else ["seed"])],
        data=table.data(
            outcome=outcome, treatment=treatment, covariates=covariates, weights=weights
        ),
        estimate=facts["estimate"].ravel(),
        std_error=facts["paired_std_error" if is_paired else "std_error"].ravel(),
        std_error_rule=Rule(_paired_std_error, DEFECTS["paired"])
        if is_paired and (has_abadie_imbens(estimator) or is_random)
        else None,
        earlier={} if is_random else {"matched pairs": (_pairs, r_pairs)},
        is_random=is_random,
        notes=tuple(notes),
    )


def _arguments(record: Record) -> dict[str, Any]:
    arguments, passed_on = settings(record.facts["settings"]), settings(record.facts["passed_on"])
    for name in passed_on.keys() - PASSED_ON:
        raise InputError(f"Matchby's {name} has no counterpart.")
    if arguments["tolerance"] != R_TOLERANCE:
        raise InputError("Only the default tolerance has a counterpart.")
    if arguments["version"] == "legacy":
        raise InputError('version = "legacy" has no counterpart.')
    return {"sample": False} | arguments | passed_on


def _seed(state: Any) -> Any:
    """Ties are broken by uniforms alone, so R's ways to draw normals and samples do not matter."""
    is_twister = state is not None and state[0] % 100 == DEFAULT_KINDS % 100
    return seed_of(np.r_[DEFAULT_KINDS, state[1:]]) if is_twister else None


def _pairs(result: MatchingResult) -> Any:
    """The pairs by R's numbers, which count only the rows of the common support."""
    treated, control, _ = result.sets.pairs_by_arm(result.data.d == 1)
    number = np.cumsum(result.supported) - 1
    return _in_order(number[treated], number[control])


def _in_order(treated: Any, control: Any) -> Any:
    return np.array([treated, control])[:, np.lexsort((control, treated))]


def _paired_std_error(result: MatchingResult) -> float:
    treated, control, weights = result.sets.pairs_by_arm(result.data.d == 1)
    gaps = result.data.y[treated] - result.data.y[control] - result.unadjusted_estimate
    return float(np.sqrt(weights @ gaps**2) / weights.sum())
