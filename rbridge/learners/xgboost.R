custom_learner(..binary..,
  train = function(task) {
    rows <- task_arrays(task)
    folds <- inner_folds(rows$y, ..binary.., ..n_folds..)
    weights <- if (length(rows$w)) rows$w / mean(rows$w)
    data <- xgboost::xgb.DMatrix(rows$X, label = rows$y, weight = weights, nthread = n_threads)
    runs <- lapply(if (task$nrow >= ..large..) ..large_depths.. else ..depths.., function(depth) {
      xgboost::xgb.cv(
        c(..parameters.., max_depth = depth),
        data, nrounds = ..max_rounds.., early_stopping_rounds = ..patience.., verbose = FALSE,
        folds = rep_len(folds, max(2, length(folds))),  # xgb.cv refuses a single fold
        callbacks = list(xgboost::xgb.cb.cv.predict(save_models = TRUE))
      )
    })
    best <- runs[[which.min(sapply(runs, function(run) run$early_stop$best_score))]]
    models <- best$cv_predict$models
    rounds <- c(1, best$early_stop$best_iteration)
    # A function, because a list of boosters fails when it is handed back through mlr3.
    function(X) Reduce(`+`, lapply(models, predict, X, iterationrange = rounds)) / length(models)
  },
  predict = function(model, task, settings) model(task_arrays(task)$X)
)
