"""The R code that fits an estimator's working models, for the wrappers that build on them."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.learners.sieve import MAX_DEGREE, MAX_TERMS, ROWS_PER_TERM, Sieve
from pyimpl.weighting import ModelBased
from pyimpl.weighting.models import PARAMETRIC
from rbridge.code import Code, arguments, definitions, literal, set_seed
from rbridge.learners import twin


@dataclass
class Script:
    """Statements that define `models`, `weights` and `cluster`, and what they need."""

    arrays: dict[str, Any]
    packages: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # "known", "parametric" or "learned"

    @classmethod
    def of(cls, estimator: ModelBased[Any], data: Data, predictions: Any) -> Self:
        script = cls({"y": data.y, "d": data.d, "X": data.X})
        if data.weights is None:
            script.statements.append("weights <- rep(1, length(y))")
        else:
            script.arrays["weights"] = data.weights
            script.statements.append("weights <- weights / mean(weights)")
        if data.cluster_names:
            script.arrays["cluster"] = data.clusters[:, 0]
        else:
            script.statements.append("cluster <- NULL")
        plan = estimator.plan(data, predictions)
        fits = [f"models${name} <- {script._model(name, part)}" for name, part in plan.items()]
        if "learned" in script.kinds.values():
            folds = f"folds <- draw_folds(d, cluster, {estimator.n_folds})"
            script.statements += [set_seed(estimator.seed), folds]
        script.statements += ["models <- list()", *fits]
        return script

    def code(self, ending: str, *files: str) -> str:
        """The statements and `ending`, after the functions of `files` that they call."""
        code = "\n".join([*self.statements, "", ending])
        for name in [*files, "wrappers/working_models.R", "learners/custom.R"]:
            code = "\n\n".join([*definitions(name, code), code])
        return code

    def _model(self, name: str, part: Any) -> str:
        if isinstance(part, np.ndarray):
            self.arrays[f"given_{name}"], self.kinds[name] = part, "known"
            return f"list(values = given_{name})"
        X = "X"
        if part.X is not self.arrays["X"]:
            X = f"X_{name.partition('_')[0]}"
            self.arrays[X] = part.X
        y, prior = (
            ("d", "weights") if name == "treatment" else ("y", f"weights * (d == {name[-1]})")
        )
        self.kinds[name] = "parametric" if isinstance(part.learner, PARAMETRIC) else "learned"
        if isinstance(part.learner, Sieve):
            limits = {
                "degree": part.learner.degree,
                "max_degree": MAX_DEGREE,
                "max_terms": MAX_TERMS,
                "rows_per_term": ROWS_PER_TERM,
            }
            return f"sieve({X}, {y}, {prior}, {arguments(limits)})"
        problem = f"{X}, {y}, binary = {literal(part.binary)}, prior = {prior}"
        if self.kinds[name] == "parametric":
            return f"parametric({problem})"
        if (learner := twin(part.learner, part.binary)) is None:
            raise InputError(
                f"{part.learner!r} has no R twin. Pass its predictions=, or use compare, "
                "which hands Python's predictions to R."
            )
        self.packages += ["mlr3", "mlr3learners", *learner.packages]
        # A twin may read `X`, which must then be this model's.
        built = learner.code if X == "X" else Code(f"with(list(X = {X}), {learner.code})")
        return f"cross_fitted({problem}, folds,\n  {built})"


def fields(value: Any, predictions: Any) -> dict[str, Any]:
    """The arguments of `WeightingResult.build` in R's reply."""
    return {
        "means": value["means"],
        "covariance": value["covariance"],
        "predictions": value["predictions"],
        "given": predictions,
        "unconverged": [name for name, flag in value["converged"].items() if not flag.item()],
        "n_collinear": {name: int(count.item()) for name, count in value["n_collinear"].items()},
    }
