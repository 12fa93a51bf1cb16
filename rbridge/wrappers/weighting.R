# WeightIt's own M-estimation. It fits the logit again, unless the propensity has none.
by_weightit <- function(y, d, model, estimand, weights, cluster) {
  frame <- if (is.null(model$beta)) data.frame(d) else data.frame(d, model$design[, -1, drop = FALSE])
  weighting <- WeightIt::weightit(
    if (ncol(frame) > 1) d ~ . else d ~ 1, frame, estimand = estimand, s.weights = weights,
    ps = if (ncol(frame) == 1) model$values
  )
  frame <- data.frame(y = y - mean(y), control = 1 - d, treated = d)
  fit <- WeightIt::lm_weightit(y ~ 0 + control + treated, frame, weighting, cluster = cluster)
  list(means = coef(fit) + mean(y), covariance = vcov(fit))
}

# PSweight's augmented estimator. Its derivatives are numerical, so it gets unit scales.
by_psweight <- function(y, d, models) {
  binary <- models$outcome_0$binary
  level <- if (binary) 0 else mean(y)
  unit <- if (binary) 1 else sd(y)
  on <- function(response, prefix) reformulate(grep(prefix, names(frame), value = TRUE), response)
  frame <- data.frame(
    y = (y - level) / unit, d,
    propensity = models$treatment$design[, -1], outcome = models$outcome_0$design[, -1]
  )
  fit <- PSweight::PSweight(
    on("d", "propensity"), yname = "y", data = frame, weight = "IPW", augmentation = TRUE,
    out.formula = on("y", "outcome"), family = if (binary) "binomial" else "gaussian"
  )
  list(means = level + unit * fit$muhat, covariance = unit^2 * fit$covmu)
}

# For options that those packages lack: each arm's mean prediction and its weighted mean residual.
by_equations <- function(y, d, models, estimand, bounds, normalize, weights, cluster) {
  target <- weights * switch(estimand, ATT = d, ATC = 1 - d, 1)
  fit <- stacked(models, size = 4, function(values, theta) {
    e <- values$treatment
    if (length(e)) e <- ifelse(Re(e) < bounds[1], bounds[1], ifelse(Re(e) > bounds[2], bounds[2], e))
    tilt <- switch(estimand, ATE = 1, ATT = e, ATC = 1 - e, ATO = e * (1 - e))
    arm <- function(k, level, correction) {
      is_shown <- estimand == c("ATC", "ATT")[k + 1]
      m <- if (is_shown) y else values[[paste0("outcome_", k)]]
      if (is.null(m)) m <- 0
      if (is_shown || is.null(e)) return(cbind(target * (m - level), -correction))
      a <- ifelse(d == k, weights * tilt / if (k == 1) e else 1 - e, 0)
      cbind(target * (m - level), a * (y - m) - correction * if (normalize) a else target)
    }
    cbind(arm(0, theta[1], theta[2]), arm(1, theta[3], theta[4]))
  })
  sums <- diag(2) %x% c(1, 1)
  list(means = drop(fit$theta %*% sums), covariance = covariance_of(fit$contributions %*% sums, cluster))
}
