self_tuning(..binary.., ..n_folds.., function(X, y, w, folds) {
  data <- xgboost::xgb.DMatrix(X, label = y, weight = w, nthread = n_threads)
  runs <- lapply(if (length(y) >= ..large..) ..large_depths.. else ..depths.., function(depth) {
    run <- xgboost::xgb.cv(
      c(..parameters.., max_depth = depth),
      data, nrounds = ..max_rounds.., early_stopping_rounds = ..longest_wait.., verbose = FALSE,
      folds = rep_len(folds, max(2, length(folds))),  # xgb.cv refuses a single fold
      callbacks = list(xgboost::xgb.cb.cv.predict(save_models = TRUE))
    )
    log <- run$evaluation_log
    loss <- if (..binary..) log$test_logloss_mean else log$test_rmse_mean^2 + log$test_rmse_std^2
    least <- cummin(loss)
    is_near <- loss <= least * (1 + ..undersmooth.. * slack(length(y)))
    waited <- seq_along(loss) - match(least, loss)
    last <- c(which(!is_near & waited >= ..patience..), length(loss))[1]
    rounds <- c(1, max(which(is_near[1:last])))
    list(least = least[last], fits = lapply(run$cv_predict$models[seq_along(folds)], function(fit) {
      function(X) predict(fit, X, iterationrange = rounds)
    }))
  })
  fold_mean(runs[[which.min(sapply(runs, `[[`, "least"))]]$fits, X, folds)
})
