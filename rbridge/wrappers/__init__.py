"""One wrapper per R package. Each takes an estimator and its data, and returns an `RCall`."""

WRAPPERS = {
    "OLS": "rbridge.wrappers.estimatr:ols",
    "Matching": "rbridge.wrappers.matching:matching",
    "DML": "rbridge.wrappers.doubleml:dml",
    "BART": "rbridge.wrappers.bartcause:bart",
    "BCF": "rbridge.wrappers.bcf:bcf",
    "CausalForest": "rbridge.wrappers.grf:causal_forest",
    "DifferenceInMeans": "rbridge.wrappers.difference:difference_in_means",
    "IPW": "rbridge.wrappers.weighting:ipw",
    "AIPW": "rbridge.wrappers.weighting:aipw",
    "PlugIn": "rbridge.wrappers.weighting:plug_in",
    "TMLE": "rbridge.wrappers.tmle:tmle",
    "DoubleSelection": "rbridge.wrappers.hdm:double_selection",
    "KernelRegression": "rbridge.wrappers.np:kernel_regression",
}

# Every R package that a wrapper or a learner's twin loads, and what it serves.
PACKAGES = {
    "estimatr": "OLS",
    "Matching": "Matching",
    "rgenoud": "Matching with a balance-optimising metric",
    "rbounds": "Rosenbaum bounds",
    "DoubleML": "DML",
    "mlr3learners": "DML's learners",
    "ranger": "Forest",
    "rpart": "Tree",
    "glmnet": "Lasso",
    "xgboost": "Boosting",
    "nnls": "Boosting and Stack",
    "bartCause": "BART",
    "bcf": "BCF",
    "grf": "CausalForest",
    "WeightIt": "IPW",
    "PSweight": "AIPW",
    "numDeriv": "stacked estimating equations",
    "tmle": "TMLE",
    "hdm": "DoubleSelection",
    "np": "KernelRegression",
    "sensemakr": "sensitivity analysis",
}
