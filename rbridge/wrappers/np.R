# np's least-squares cross-validation. A constant column keeps a bandwidth of 1, to no effect.
np_bandwidths <- function(X, y, fixed = NULL) {
  options(np.messages = FALSE)
  spread <- apply(X, 2, sd)
  varies <- spread > 0
  chosen <- if (is.null(fixed) && any(varies) && sd(y) > 0) {
    scaled <- as.data.frame(scale(X[, varies, drop = FALSE]))
    np::npregbw(xdat = scaled, ydat = (y - mean(y)) / sd(y), regtype = "lc", bwmethod = "cv.ls")$bw
  } else if (is.null(fixed)) 1 else fixed
  replace(rep(1, ncol(X)), varies, chosen * spread[varies])
}

# For each row of `at`, the kernel-weighted sum of `values`. Without `at`, each row leaves itself out.
np_sums <- function(X, values, bandwidths, at = NULL) {
  options(np.messages = FALSE)
  scaled <- function(points) as.data.frame(scale(points, X[1, ], bandwidths))
  settings <- list(txdat = scaled(X), tydat = rep_len(values, nrow(X)), bws = rep(1, ncol(X)))
  where <- if (is.null(at)) list(leave.one.out = TRUE) else list(exdat = scaled(at))
  drop(do.call(np::npksum, c(settings, where))$ksum)
}

# The local means of `y`, and each row's weight in their sum under `shares`.
np_smooth <- function(X, y, bandwidths, at = NULL, shares = NULL) {
  totals <- np_sums(X, 1, bandwidths, at)
  if (any(totals < 1e-290)) stop("a row is so remote that all np's kernel weights underflow")
  list(
    means = np_sums(X, y, bandwidths, at) / totals,
    weights = if (is.null(shares)) NULL
              else if (is.null(at)) np_sums(X, shares / totals, bandwidths)
              else np_sums(at, shares / totals, bandwidths, X)
  )
}

# Each row's other outcome, imputed from the other arm. `arms` are those to impute.
by_np <- function(y, d, X, models, cluster, target, arms, choose, bias_adjust) {
  if (length(models)) X <- cbind(models$treatment$values)
  level <- mean(y)
  y <- y - level
  weights <- target <- target / sum(target)
  imputed <- cbind(y, y)
  errors <- 0 * imputed
  fit <- list(means = c(level, level))
  for (arm in arms) {
    own <- d == arm
    rows <- X[own, , drop = FALSE]
    bandwidths <- choose(rows, y[own], match(arm, arms))
    across <- np_smooth(rows, y[own], bandwidths, X[!own, , drop = FALSE], target[!own])
    within <- np_smooth(rows, y[own], bandwidths, shares = across$weights)
    residuals <- y[own] - within$means
    lent <- across$weights + bias_adjust * (across$weights - within$weights)
    imputed[!own, arm + 1] <- across$means
    weights[own] <- weights[own] + lent
    errors[own, arm + 1] <- lent * residuals
    fit$means[arm + 1] <- fit$means[arm + 1] + bias_adjust * sum(across$weights * residuals)
    fit$bandwidths <- cbind(fit$bandwidths, bandwidths)
    fit$error <- c(fit$error, mean(residuals^2))
    if (!is.null(models$treatment$beta)) {
      # The weights move with the logit as the odds of the other arm do.
      odds <- function(e) ((1 - e) / e)^(2 * arm - 1)
      moved <- stacked(models, size = 1, function(values, theta) {
        cbind(errors[, arm + 1] * odds(values$treatment) / odds(Re(values$treatment)) - theta / length(y))
      })
      errors[, arm + 1] <- moved$contributions + moved$theta / length(y)
    }
  }
  means <- colSums(target * imputed)
  fit$means <- fit$means + means
  errors <- errors + target * sweep(imputed, 2, means)
  c(fit, list(covariance = covariance_of(errors, cluster), weights = weights))
}
