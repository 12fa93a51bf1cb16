"""`bartc` as `BART`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causal_parity.checks.bart import summaries_given_draws
from causal_parity.migration.capture import Record, settings
from causal_parity.migration.check import given_stages
from causal_parity.migration.translation import Table, Translation, seed_of
from causal_parity.stages import worst
from pyimpl.bart import BART, Draws
from pyimpl.bart.base import FITTED_SCORES
from pyimpl.data import is_binary
from pyimpl.errors import InputError
from rbridge.wrappers import bartcause

# Settings of the sampler that change what it keeps or prints, or how fast, and not the posterior.
REPORTING = {
    *("n.threads", "combineChains", "keepTrees", "keepSampler", "keepCall", "keepTrainingFits"),
    *("verbose", "printEvery", "printCutoffs"),
}
UNIT_OF_WEIGHTS = "bartCause's standard error changes with the unit of the weights."
TOO_MANY_DRAWS = "R's draws were too many to capture, so the summaries were not checked on them."


def translate(record: Record) -> Translation:
    facts, arguments = record.facts, settings(record.facts["settings"])
    has_own_score = bool(record.columns("propensity"))
    table = Table(reserved=FITTED_SCORES if has_own_score else ())
    roles = {role: table.add(record.columns(role)) for role in facts["columns"]}
    columns = {name: names[0] for name in ("groups", "propensity") if (names := roles.pop(name))}
    if has_own_score:
        del arguments["method.trt"]
    arguments |= _sampler(facts, arguments.get("method.trt"))
    options: dict[str, Any] = bartcause.options_from_r(arguments) | columns
    # No seed of ours repeats dbarts's draws, so the script's is kept only if it is a number.
    seed = arguments["seed"] if np.isfinite(arguments["seed"]) else seed_of(facts["state"])
    estimator = BART(**options, seed=0 if seed is None or isinstance(seed, tuple) else int(seed))
    data = table.data(**roles)
    notes = {
        TOO_MANY_DRAWS: facts["observed"] is None,
        bartcause.PROBIT_DEFECT: data.weights is not None and is_binary(data.y),
    }
    translation = Translation(
        estimator=estimator,
        spelled=[*options, "target", "n_trees", "n_chains", "n_burn", "n_draws", "seed"],
        data=data,
        estimate=facts["estimate"],
        std_error=facts["std_error"],
        is_random=True,
        notes=tuple(note for note, applies in notes.items() if applies),
    )
    return translation if facts["observed"] is None else _given_draws(translation, facts)


def _sampler(facts: Mapping[str, Any], score_method: str | None) -> dict[str, Any]:
    """The samplers' settings. Our two forests share them all, except for the outcome's k."""
    shared, outcome, score = (
        {name: x for name, x in settings(facts[part]).items() if name not in REPORTING}
        for part in ("sampler", "outcome_sampler", "score_sampler")
    )
    if score_method == "glm" and score:
        raise InputError(
            "The args.trt of a glm have no counterpart. Pass its scores as method.trt."
        )
    outcome, score = shared | outcome, shared | score
    for name in outcome.keys() - {row.r for row in bartcause.ARGUMENTS}:
        raise InputError(f"bartc's {name} has no counterpart.")
    if score_method == "bart" and score != {name: x for name, x in outcome.items() if name != "k"}:
        raise InputError(
            "BART's two forests share their settings, and only the outcome's takes k. Set the "
            "others in the call itself, and k in args.rsp."
        )
    return outcome


def _given_draws(translation: Translation, facts: Mapping[str, Any]) -> Translation:
    """Add our summaries of R's draws. Where R's are wrong, the right ones are the target."""
    data, fits = translation.data, (facts["observed"][None], facts["counterfactual"][None])
    sigma = None if facts["sigma"] is None else facts["sigma"].reshape(1, -1)
    draws = Draws(np.where(data.d, *fits[::-1]), np.where(data.d, *fits), sigma)
    unit = 1.0 if data.weights is None else float(np.sqrt(data.weights.mean()))
    rescaled = replace(draws, sigma=None if sigma is None else sigma / unit)
    right = translation.estimator.fit(data, draws=rescaled, progress=False)
    stages = given_stages(right, translation.estimate, translation.std_error)
    if worst(stages) == "agrees":
        return replace(translation, given_stages=stages)

    figures = {"estimate": facts["estimate"].item(), "std_error": facts["std_error"].item()}
    by_r_rule = list(summaries_given_draws(replace(right, row_draws=draws, groups=None, **figures)))
    if worst(by_r_rule) == "differs":
        return replace(translation, given_stages=stages)
    defect = next((stage.detail for stage in by_r_rule if stage.detail), UNIT_OF_WEIGHTS)
    return replace(
        translation,
        estimate=np.array([right.estimate]),
        std_error=np.array([right.std_error]),
        given_stages=tuple(
            stage
            if stage.verdict == "agrees"
            else replace(stage, verdict="explained", detail=defect)
            for stage in stages
        ),
        notes=(*translation.notes, "The sampler is compared with the right summary of R's draws."),
    )
