# An mlr3 learner made of two functions. `train(task)` gives a model, and `predict(model, task,
# settings)` a number per row: for a binary learner, the probability of "1".
custom_learner <- function(binary, train, predict) {
  parent <- if (binary) mlr3::LearnerClassif else mlr3::LearnerRegr
  R6::R6Class("CustomLearner", inherit = parent,
    public = list(initialize = function() {
      super$initialize(
        id = "custom", feature_types = c("integer", "numeric"),
        param_set = paradox::ps(settings = paradox::p_uty(tags = "predict")),
        predict_types = c("response", if (binary) "prob"),
        properties = c("missings", "weights", if (binary) "twoclass")
      )
      if (binary) self$predict_type <- "prob"
    }),
    private = list(
      .train = function(task) list(train(task)),
      .predict = function(task) {
        values <- predict(self$model[[1]], task, self$param_set$values$settings)
        if (binary) list(prob = cbind("0" = 1 - values, "1" = values)) else list(response = values)
      }
    )
  )$new()
}

# A task's covariates, its target as numbers, and its weights or NULL.
task_arrays <- function(task) {
  y <- task$truth()
  list(X = as.matrix(task$data(cols = task$feature_names)),
       y = if (is.factor(y)) as.numeric(y == "1") else y, w = task$weights_learner$weight)
}

# Trains an mlr3 learner on arrays, and returns a function from a matrix to its predictions.
trained <- function(learner, X, y, w) {
  binary <- learner$task_type == "classif"
  as_frame <- function(X) setNames(as.data.frame(X), sprintf("x_%05d", seq_len(ncol(X))))
  frame <- cbind(as_frame(X), y = if (binary) factor(y, c(0, 1)) else y)
  frame$w <- w
  task <- if (binary) mlr3::as_task_classif(frame, target = "y", positive = "1")
          else mlr3::as_task_regr(frame, target = "y")
  if (!is.null(w)) task$set_col_roles("w", "weights_learner")
  model <- learner$clone(deep = TRUE)$train(task)
  function(X) {
    predicted <- model$predict_newdata(as_frame(X))
    if (binary) predicted$prob[, "1"] else predicted$response
  }
}

# The rows that a learner holds out in turn to tune itself: on large data, one small fold.
inner_folds <- function(y, binary, n_folds) {
  n <- length(y)
  n_folds <- min(max(n_folds, min(n %/% 8000, 20)), n)
  position <- sample.int(n)
  if (binary) position <- order(order(y, position))
  head(unname(split(seq_len(n), (position - 1) %% n_folds)), ceiling(8000 * n_folds / n))
}

# A learner that tunes itself on inner folds: its own, or those of the stack that it is in.
# `validate(X, y, w, folds)` gives a function `predict`, and the predictions `held_out`.
self_tuning <- function(binary, n_folds, validate) {
  learner <- custom_learner(binary, function(task) with(task_arrays(task), {
    validate(X, y, if (length(w)) w / mean(w) else y^0, inner_folds(y, binary, n_folds))$predict
  }), function(model, task, settings) model(task_arrays(task)$X))
  structure(learner, validate = validate)
}

# The mean of one model per fold, and each one's predictions for the fold that it has not seen.
fold_mean <- function(fits, X, folds) {
  list(predict = function(X) Reduce(`+`, lapply(fits, function(fit) fit(X))) / length(fits),
       held_out = unlist(Map(function(fit, test) fit(X[test, , drop = FALSE]), fits, folds)))
}

# The convex blend whose held-out predictions have the least squared error.
best_blend <- function(fits, y, w) {
  held_out <- matrix(sapply(fits, `[[`, "held_out"), length(y))
  errors <- (held_out - y) * sqrt(w)
  shares <- proportions(nnls::nnls(rbind(errors / (norm(errors, "F") + 1e-300), 1), c(0 * y, 1))$x)
  list(held_out = drop(held_out %*% shares), predict = function(X) {
    Reduce(`+`, Map(function(share, fit) share * fit$predict(X), shares[shares > 0], fits[shares > 0]))
  })
}

total_loss <- function(y, p, w, binary) {
  sum(w * if (binary) -log(pmin(pmax(abs(1 - y - p), 1e-5), 1 - 1e-5)) else (y - p)^2)
}

# The share by which undersmoothing may raise the held-out loss.
slack <- function(n_rows) {
  min(16 / n_rows, 0.03)
}
