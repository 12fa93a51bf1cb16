"""The stages of each estimator. A check takes a `Trial` and yields its `Stage`s in order."""

CHECKS = {
    "OLS": "causal_parity.checks.ols:ols",
    "Matching": "causal_parity.checks.matching:matching",
    "DML": "causal_parity.checks.dml:dml",
    "BART": "causal_parity.checks.bart:bart",
    "BCF": "causal_parity.checks.bart:bcf",
    "CausalForest": "causal_parity.checks.causal_forest:causal_forest",
    "DifferenceInMeans": "causal_parity.checks.average_effects:difference_in_means",
    "IPW": "causal_parity.checks.average_effects:model_based",
    "AIPW": "causal_parity.checks.average_effects:model_based",
    "PlugIn": "causal_parity.checks.average_effects:model_based",
    "TMLE": "causal_parity.checks.average_effects:model_based",
    "DoubleSelection": "causal_parity.checks.average_effects:double_selection",
    "KernelRegression": "causal_parity.checks.average_effects:kernel_regression",
}
