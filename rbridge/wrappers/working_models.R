# A model is a list with the `values` that it predicts. A parametric one also holds its fit.

# Unit scales keep the digits of a date, and make fixed tolerances mean the same for any column.
standardised <- function(X) {
  if (!ncol(X)) return(X)
  X <- sweep(X, 2, X[1, ])
  spread <- apply(X, 2, sd)
  scale(X, scale = ifelse(spread > 0, spread, 1))[, , drop = FALSE]
}

# `glm` never shortens a step that worsens the fit, so it can diverge. A general optimiser then
# finds it a better start.
logistic <- function(design, y, prior) {
  fit <- suppressWarnings(glm.fit(design, y, prior, family = quasibinomial()))
  if (fit$converged && fit$deviance <= fit$null.deviance * (1 + 1e-8)) return(fit)
  loss <- function(beta) -sum(prior * plogis((2 * y - 1) * design %*% beta, log.p = TRUE))
  slope <- function(beta) -crossprod(design, prior * (y - plogis(design %*% beta)))
  start <- optim(numeric(ncol(design)), loss, slope, method = "BFGS", control = list(maxit = 1000))$par
  control <- list(epsilon = 1e-12, maxit = 100)
  fit <- glm.fit(design, y, prior, start = start, family = quasibinomial(), control = control)
  c(fit, is_restarted = TRUE)
}

# `lm` or `glm` on some rows, predicted for all.
parametric <- function(X, y, binary, prior) {
  design <- cbind(1, standardised(X))
  rows <- prior > 0
  used <- design[rows, , drop = FALSE]
  fit <- if (binary) logistic(used, y[rows], prior[rows]) else lm.wfit(used, y[rows], prior[rows])
  kept <- !is.na(fit$coefficients)
  model <- list(
    design = design[, kept, drop = FALSE], beta = unname(fit$coefficients[kept]), y = y,
    is_restarted = isTRUE(fit$is_restarted),
    binary = binary, prior = prior, converged = !isFALSE(fit$converged), n_collinear = sum(!kept)
  )
  linear <- drop(model$design %*% model$beta)
  c(model, list(values = if (binary) binomial()$linkinv(linear) else linear))
}

# The logit on all products up to a degree, which is given or rises while AIC falls.
sieve <- function(X, y, prior, degree, max_degree, max_terms, rows_per_term) {
  rows <- prior > 0
  highest <- apply(X[rows, , drop = FALSE], 2, function(column) length(unique(column))) - 1
  Z <- standardised(X)
  powers <- newest <- diag(ncol(X))[highest > 0, , drop = FALSE]
  room <- min(max_terms, table(y[rows]) / rows_per_term)
  fitted <- function() {
    basis <- apply(powers, 1, function(power) Reduce(`*`, asplit(sweep(Z, 2, power, "^"), 2)))
    model <- parametric(basis, y, TRUE, prior)
    likelihood <- weighted.mean(dbinom(y, 1, model$values, log = TRUE), prior) * sum(rows)
    c(model, list(criterion = length(model$beta) - likelihood))
  }
  best <- if (is.null(degree)) fitted()
  for (k in seq_len(if (is.null(degree)) max_degree else degree)[-1]) {
    raised <- lapply(seq_len(ncol(X)), function(j) sweep(newest, 2, seq_len(ncol(X)) == j, "+"))
    newest <- unique(do.call(rbind, raised))
    newest <- newest[colSums(t(newest) > highest) == 0, , drop = FALSE]
    powers <- rbind(powers, newest)
    if (!is.null(degree)) next
    if (!nrow(newest) || nrow(powers) > room || (larger <- fitted())$criterion >= best$criterion) break
    best <- larger
  }
  if (is.null(degree)) best else fitted()
}

# The test and training rows of each fold: whole clusters, or rows dealt arm by arm.
draw_folds <- function(d, cluster, n_folds) {
  if (n_folds == 1) return(list(test = list(seq_along(d)), train = list(seq_along(d))))
  if (is.null(cluster)) {
    position <- sample.int(length(d))
    position[order(d, position)] <- seq_along(d)
  } else {
    position <- sample.int(max(cluster) + 1)[cluster + 1]
  }
  test <- unname(split(seq_along(d), (position - 1) %% n_folds))
  train <- lapply(seq_along(test), function(k) unlist(test[-k]))
  list(test = test, train = if (is.null(cluster)) train else lapply(train, sort))
}

# Out-of-fold predictions by an mlr3 learner, from the rows with a positive `prior`.
cross_fitted <- function(X, y, binary, prior, folds, learner) {
  lgr::get_logger("mlr3")$set_threshold("warn")
  frame <- setNames(as.data.frame(X), sprintf("covariate_%05d", seq_len(ncol(X))))
  frame$target <- if (binary) factor(y, c(0, 1)) else y
  is_weighted <- any(prior > 0 & prior != 1)
  if (is_weighted) frame$weight <- prior
  task <- if (binary) mlr3::as_task_classif(frame, target = "target", positive = "1")
          else mlr3::as_task_regr(frame, target = "target")
  if (is_weighted) task$set_col_roles("weight", "weights_learner")
  train <- lapply(folds$train, function(rows) rows[prior[rows] > 0])
  splits <- mlr3::rsmp("custom")$instantiate(task, train, folds$test)
  predicted <- mlr3::resample(task, learner, splits)$prediction()
  values <- if (binary) predicted$prob[, "1"] else predicted$response
  list(values = values[order(predicted$row_ids)])
}

# What a result keeps of the models.
described <- function(models) {
  fits <- Filter(function(model) !is.null(model$beta), models)
  list(
    predictions = lapply(models, `[[`, "values"),
    converged = lapply(fits, `[[`, "converged"), n_collinear = lapply(fits, `[[`, "n_collinear")
  )
}

# The covariance of sums of contributions, with the divisor of a sample variance for clusters.
covariance_of <- function(contributions, cluster) {
  if (is.null(cluster)) return(crossprod(contributions))
  totals <- rowsum(contributions, cluster)
  crossprod(totals) * nrow(totals) / (nrow(totals) - 1)
}

# M-estimation (Stefanski and Boos 2002). `equations(values, theta)` has a row per observation
# and is linear in `theta`. The models' own scores are stacked on it, and numDeriv differentiates
# the whole by complex steps. The value is `theta`, with each row's contribution to its error.
stacked <- function(models, equations, size) {
  fits <- Filter(function(model) !is.null(model$beta), models)
  owner <- rep(names(fits), lengths(lapply(fits, `[[`, "beta")))
  own <- length(owner) + seq_len(size)
  scores <- function(parameters) {
    values <- lapply(models, `[[`, "values")
    for (name in names(fits)) {
      linear <- drop(fits[[name]]$design %*% parameters[which(owner == name)])
      values[[name]] <- if (fits[[name]]$binary) 1 / (1 + exp(-linear)) else linear
    }
    of_fits <- Map(function(fit, m) fit$design * fit$prior * (fit$y - m), fits, values[names(fits)])
    do.call(cbind, c(unname(of_fits), list(equations(values, parameters[own]))))
  }
  derivative <- function(f, at) numDeriv::jacobian(f, at, method = "complex")
  beta <- unlist(lapply(fits, `[[`, "beta"), use.names = FALSE)
  sums <- function(theta) colSums(scores(c(beta, theta)))[own]
  theta <- -solve(derivative(sums, numeric(size)), sums(numeric(size)))
  bread <- derivative(function(parameters) colSums(scores(parameters)), c(beta, theta))
  contributions <- -scores(c(beta, theta)) %*% t(solve(bread, tol = 0))
  list(theta = theta, contributions = contributions[, own, drop = FALSE])
}
