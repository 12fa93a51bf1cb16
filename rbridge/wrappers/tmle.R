# The ATE. Continuous outcomes are centred, so that they keep their digits.
by_tmle <- function(y, d, models, weights, cluster, gbound, target.gwt) {
  binary <- all(y %in% 0:1)
  level <- if (binary) 0 else mean(y)
  Q <- cbind(models$outcome_0$values, models$outcome_1$values) - level
  fit <- tmle::tmle(
    y - level, d, W = cbind(unused = seq_along(y)), Q = Q, g1W = models$treatment$values,
    family = if (binary) "binomial" else "gaussian", gbound = c(gbound, 1), target.gwt = target.gwt,
    obsWeights = weights, id = if (is.null(cluster)) seq_along(y) else cluster, evalATT = FALSE
  )
  variances <- sapply(fit$estimates[c("EY0", "EY1", "ATE")], `[[`, "var.psi")
  shared <- (variances[1] + variances[2] - variances[3]) / 2
  list(
    means = level + c(fit$estimates$EY0$psi, fit$estimates$EY1$psi), targeted = level + fit$Qstar,
    covariance = matrix(c(variances[1], shared, shared, variances[2]), 2),
    log_risk_ratio = fit$estimates$RR[c("log.psi", "var.log.psi")]
  )
}

# The effect on the rows of arm `shown`. tmle's own drops rows and refits the propensity.
by_glm <- function(y, d, models, weights, cluster, gbound, target.gwt, shown) {
  chance <- if (shown == 1) models$treatment$values else 1 - models$treatment$values
  odds <- chance / pmax(1 - chance, gbound)
  to_unit <- function(x) (x - min(y)) / diff(range(y))
  initial <- qlogis(pmin(pmax(to_unit(models[[paste0("outcome_", 1 - shown)]]$values), 5e-4), 0.9995))
  direction <- if (target.gwt) rep(1, length(y)) else odds
  prior <- weights * (d != shown) * if (target.gwt) odds else 1
  tilt <- glm.fit(direction, to_unit(y), prior, offset = initial, family = quasibinomial(), intercept = FALSE)
  targeted <- cbind(y, y)
  targeted[, 2 - shown] <- min(y) + diff(range(y)) * plogis(initial + direction * coef(tilt))
  target <- weights * (d == shown)
  means <- colSums(target * targeted) / sum(target)
  influence <- target * sweep(targeted, 2, means) + weights * (d != shown) * odds * (y - targeted)
  factor <- if (is.null(cluster)) length(y) / (length(y) - 1) else 1
  list(means = means, targeted = targeted, covariance = factor * covariance_of(influence / sum(target), cluster))
}
