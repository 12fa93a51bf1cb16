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
# `other_target(rows)` replaces what DoubleML asks it to learn.
adapted <- function(learner, binary, weights = NULL, other_target = NULL) {
  classifies <- learner$task_type == "classif"
  custom_learner(binary, function(task) {
    rows <- task$data()
    target <- task$target_names
    if (!is.null(other_target)) rows[[target]] <- other_target(task$row_ids)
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

# PLIV that keeps the predictions of several instruments, and can weight their combination.
with_instruments <- function(parent, weights) {
  R6::R6Class("WithInstruments", inherit = parent, private = list(
    nuisance_est = function(smpls, ...) {
      score <- super$nuisance_est(smpls, ...)
      fitted <- score$preds
      score$preds[paste0("ml_m_", self$data$z_cols)] <- asplit(fitted$ml_m, 2)
      if (is.null(weights)) return(score)
      v <- d[, private$i_treat] - fitted$ml_r
      s <- lm.wfit(cbind(1, instrument - fitted$ml_m), v, weights)$fitted.values
      replace(score, c("psi_a", "psi_b"), list(-s * v, s * (y - fitted$ml_l)))
    }
  ))
}

# The IV-type score with a weighted first estimate, from a pass with the partialling-out score.
with_weighted_start <- function(parent, weights) {
  R6::R6Class("WithWeightedStart", inherit = parent, public = list(adjusted_outcome = NULL),
    private = list(nuisance_est = function(smpls, ...) {
      state <- mget(c("score_", "learner_"), private)
      seed <- .Random.seed
      private$score_ <- "partialling out"
      private$learner_$ml_g <- NULL
      first <- super$nuisance_est(smpls, ...)
      theta <- -sum(weights * first$psi_b, na.rm = TRUE) / sum(weights * first$psi_a, na.rm = TRUE)
      self$adjusted_outcome <- y - theta * d[, private$i_treat]
      list2env(state, private)
      assign(".Random.seed", seed, globalenv())
      super$nuisance_est(smpls, ...)
    })
  )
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

# `set_sample_splitting` refuses clusters. `cells` numbers each row's cell from 0, by repeat.
set_cluster_folds <- function(model, cells, cluster, n_folds) {
  state <- model$.__enclos_env__$private
  ways <- seq_len(ncol(cluster))
  grid <- as.matrix(expand.grid(lapply(ways, function(way) seq_len(n_folds))))
  # `members(chosen)` is given which clusters of each row are on that side of a cell's split.
  splits <- function(members) apply(cells, 2, function(cell) {
    labels <- grid[cell + 1, , drop = FALSE]
    held <- lapply(seq_len(nrow(grid)), function(k) sweep(labels, 2, grid[k, ], "=="))
    list(train_ids = lapply(held, function(one) members(!one)), test_ids = lapply(held, members))
  })
  state$smpls_ <- splits(function(chosen) which(rowSums(!chosen) == 0))
  state$smpls_cluster_ <- splits(function(chosen) {
    lapply(ways, function(way) unique(cluster[chosen[, way], way]))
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
