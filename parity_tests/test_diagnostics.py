import numpy as np
import pytest

import rbridge
from parity_tests.cases import lalonde, pension, simulated
from pyimpl import IPW, OLS

SENSEMAKR = """
frame <- data.frame(y, d, X, one = 1) * sqrt(weights)  # its benchmarks would ignore lm's weights
model <- lm(y ~ 0 + ., frame)
fit <- sensemakr::sensemakr(
  model, "d", benchmark_covariates = list(group = paste0("X", benchmark)),
  kd = c(0.5, 1), alpha = alpha
)
c(
  fit$sensitivity_stats[c("rv_q", "rv_qa")],
  fit$bounds[c("r2dz.x", "r2yz.dx", "adjusted_estimate", "adjusted_se")]
)
"""
CASES = {
    "401k": (pension, ["age", "educ"], 0.95),
    "nsw": (lalonde, ["nodeg"], 0.95),
    "negative": (lambda: lalonde("nsw_lalonde", "psid1"), ["educ"], 0.9),
    "weights": (lambda: simulated(weights="w"), ["x3"], 0.95),
    "barely significant": (lambda: simulated(40, seed=2), ["x2"], 0.6),
    "not significant": (lambda: simulated(40, seed=2), ["x2"], 0.9999),
}


@pytest.mark.parametrize("interact", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_ols_sensitivity_is_sensemakrs(case, interact):
    load, benchmark, level = CASES[case]
    data = load()
    weights = np.ones(data.n_obs) if data.weights is None else data.weights
    X, columns = data.X, np.array([data.names.index(name) + 1 for name in benchmark])
    if interact:
        X = X - np.average(X, axis=0, weights=weights)
        X, columns = np.hstack([X, X * data.d[:, None]]), np.r_[columns, columns + X.shape[1]]
    arrays = {"y": data.y, "d": data.d, "X": X, "weights": weights, "benchmark": columns}
    theirs = rbridge.evaluate(SENSEMAKR, arrays | {"alpha": 1 - level}, ["sensemakr"]).value

    result = OLS(interact=interact, variance="classical", population=False).fit(data)
    ours = result.sensitivity(level)
    assert ours.robustness_value == pytest.approx(theirs["rv_q"].item(), rel=1e-8)
    assert ours.interval_robustness_value == pytest.approx(theirs["rv_qa"].item(), rel=1e-8)
    table = ours.benchmark(benchmark, [0.5, 1])
    side = "low" if result.estimate > 0 else "high"
    for column, name in [
        ("treatment_r2", "r2dz.x"),
        ("outcome_r2", "r2yz.dx"),
        (side, "adjusted_estimate"),
    ]:
        assert table[column].to_numpy() == pytest.approx(theirs[name], rel=1e-8)
    # sensemakr's interval keeps the degree of freedom that its robustness value gives up.
    half_widths = (table[f"conf_{side}"] - table[side]).abs()
    critical = rbridge.evaluate(
        "qt((1 + level) / 2, df - 1)", {"level": level, "df": result.df}
    ).value
    assert half_widths.to_numpy() == pytest.approx(critical * theirs["adjusted_se"], rel=1e-8)


@pytest.mark.parametrize(
    "data", [simulated, lambda: lalonde(controls="psid1")], ids=["sim", "psid"]
)
def test_crumps_rule_is_psweights(data):
    overlap = IPW().fit(data()).overlap()
    code = """
    trimmed <- PSweight::PStrim(data.frame(d, X), d ~ ., optimal = TRUE)
    list(threshold = trimmed$delta, n_kept = nrow(trimmed$data))"""
    arrays = {"d": data().d, "X": data().X}
    theirs = rbridge.evaluate(code, arrays, ["PSweight"]).value
    assert overlap.trim().n_obs == theirs["n_kept"].item()
    assert overlap.threshold == pytest.approx(theirs["threshold"].item(), rel=1e-8)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC", "ATO"])
def test_effective_sizes_are_weightits(estimand):
    code = f"""
    weights <- WeightIt::weightit(d ~ X, estimand = "{estimand}")$weights
    tapply(weights, d, WeightIt::ESS)"""
    theirs = rbridge.evaluate(code, {"d": simulated().d, "X": simulated().X}, ["WeightIt"]).value
    ours = IPW(estimand=estimand).fit(simulated()).overlap().table.effective_size
    assert ours.to_numpy() == pytest.approx(theirs, rel=1e-8)


def test_poor_overlap_shows_on_the_r_path_too():
    data = lalonde(controls="psid1")
    assert rbridge.fit(OLS(), data).concerns == OLS().fit(data).concerns != ()
