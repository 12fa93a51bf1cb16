# What DoubleML has no argument for. Each definition goes into a script only if it is used.

# A learner that only returns the predictions that `hand_over` gave it.
look_up <- function(binary) {
  custom_learner(binary, function(task) NULL, function(model, task, at) at(task$row_ids))
}

# DoubleML's fold-specific settings fail beside ordinary learners, so the repeat is read from it.
hand_over <- function(model, nuisance, predictions) {
  state <- model$.__enclos_env__$private
  at <- function(rows) predictions[rows, state$i_rep, state$i_treat]
  for (name in model$data$d_cols) model$set_ml_nuisance_params(nuisance, name, list(settings = at))
}

# A learner that sees the weights, or a classifier where DoubleML takes only a regression.
adapted <- function(learner, binary, weights = NULL) {
  classifies <- learner$task_type == "classif"
  custom_learner(binary, function(task) {
    rows <- task$data()
    target <- task$target_names
    if (classifies) rows[[target]] <- factor(rows[[target]], c(0, 1))
    if (!is.null(weights)) rows$weight <- weights[task$row_ids]
    task <- if (classifies) mlr3::as_task_classif(rows, target = target, positive = "1")
            else mlr3::as_task_regr(rows, target = target)
    if (!is.null(weights)) task$set_col_roles("weight", "weights_learner")
    learner$clone(deep = TRUE)$train(task)
  }, function(model, task, settings) {
    predicted <- model$predict_newdata(task$data(cols = task$feature_names))
    if (classifies) predicted$prob[, "1"] else predicted$response
  })
}

# One model for both arms of a training fold, with the arm as a covariate. DoubleML shows a learner
# only one arm's rows, so the fold is looked up.
pooled <- function(learner, arms, weights) {
  fits <- list()
  custom_learner(learner$task_type == "classif", function(task) {
    arm <- arms[task$row_ids[1]]
    r <- model$.__enclos_env__$private$i_rep
    folds <- model$smpls[[r]]$train_ids
    k <- Position(function(rows) setequal(rows[arms[rows] == arm], task$row_ids), folds)
    rows <- folds[[k]]
    key <- paste(r, k)
    if (is.null(fits[[key]])) {
      fits[[key]] <<- trained(learner, cbind(X, arms)[rows, ], y[rows], weights[rows])
    }
    function(X) fits[[key]](cbind(X, arm))
  }, function(fit, task, settings) fit(task_arrays(task)$X))
}

# The model with each row's score multiplied by `factor(smpls)`. Its inference is DoubleML's own.
reweighted <- function(parent, factor) {
  R6::R6Class("Reweighted", inherit = parent, private = list(
    nuisance_est = function(smpls, ...) {
      score <- super$nuisance_est(smpls, ...)
      multiplier <- factor(smpls)
      score$psi_a <- score$psi_a * multiplier
      score$psi_b <- score$psi_b * multiplier
      score
    }
  ))
}

# Undoes the ATT's division by each fold's treated share, and divides by that of all rows.
pooled_share <- function(smpls) {
  factor <- rep(NA, length(y))
  for (rows in smpls$test_ids) factor[rows] <- mean(d[rows])
  factor / mean(d[unlist(smpls$test_ids)])
}

deal_by_stratum <- function(strata, n_folds) {
  position <- sample.int(length(strata))
  (order(order(strata, position)) - 1) %% n_folds
}

as_splits <- function(labels, cross_fit) {
  apply(labels, 2, function(fold) {
    test <- unname(split(seq_along(fold), fold))
    cells <- if (cross_fit) seq_along(test) else 1
    train <- lapply(cells, function(k) if (length(test) == 1) test[[1]] else unlist(test[-k]))
    list(train_ids = train, test_ids = test[cells])
  })
}

# Python's DoubleML takes the standard error from the median of the intervals' upper bounds.
python_std_error <- function(model) {
  (apply(model$all_coef + 1.96 * model$all_se, 1, median) - model$coef) / 1.96
}

joint_inference <- function(model, method, n_draws) {
  model$bootstrap(method = method, n_rep_boot = n_draws)
  adjustments <- c("romano-wolf", "bonferroni", "holm", "hochberg", "hommel", "BH", "BY")
  list(
    draws = t(model$boot_t_stat), joint_interval = model$confint(joint = TRUE),
    adjusted = sapply(adjustments, function(name) model$p_adjust(name)[, "pval"], simplify = FALSE)
  )
}
