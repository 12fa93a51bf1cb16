# hdm's tolerances are absolute, so it gets unit scales, and no constant column.
X <- sweep(X, 2, X[1, ])
varies <- apply(X, 2, sd) > 0
fit <- hdm::rlassoEffect(
  scale(X[, varies, drop = FALSE]), drop(scale(y)), drop(scale(d)), method = "double selection",
  I3 = if (any(keep[varies] == 1)) keep[varies] == 1,
  penalty = list(
    homoscedastic = FALSE, X.dependent.lambda = FALSE, lambda.start = NULL, c = ..penalty..,
    gamma = 0.1 / log(length(y))
  )
)
selected <- replace(varies, varies, if (is.null(fit$selection.index)) FALSE else fit$selection.index)
list(
  estimate = fit$alpha * sd(y) / sd(d), std_error = fit$se * sd(y) / sd(d), selected = selected,
  identified = sd(fit$residuals$v) > 1e-7, n_obs = fit$samplesize
)
