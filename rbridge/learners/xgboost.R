self_tuning(..binary.., ..n_folds.., function(X, y, w, folds) {
  data <- xgboost::xgb.DMatrix(X, label = y, weight = w, nthread = n_threads)
  # xgb.cv refuses a single fold, and by itself would train only on the rows of the other folds.
  tests <- rep_len(folds, max(2, length(folds)))
  runs <- lapply(if (length(y) >= ..large..) ..large_depths.. else ..depths.., function(depth) {
    run <- xgboost::xgb.cv(
      c(..parameters.., max_depth = depth),
      data, nrounds = ..max_rounds.., early_stopping_rounds = ..longest_wait.., verbose = FALSE,
      folds = tests, train_folds = lapply(tests, function(test) seq_along(y)[-test]),
      callbacks = list(xgboost::xgb.cb.cv.predict(save_models = TRUE))
    )
    log <- run$evaluation_log
    loss <- if (..binary..) log$test_logloss_mean else log$test_rmse_mean^2 + log$test_rmse_std^2
    least <- cummin(loss)
    is_near <- loss <= least * (1 + ..undersmooth.. * slack(length(y)))
    waited <- seq_along(loss) - match(least, loss)
    last <- c(which(!is_near & waited >= ..patience..), length(loss))[1]
    rounds <- c(1, max(which(is_near[1:last])))
    fold_mean(lapply(run$cv_predict$models[seq_along(folds)], function(fit) {
      function(X) predict(fit, X, iterationrange = rounds)
    }), X, folds)
  })
  if (length(runs) == 1) runs[[1]] else best_blend(runs, y[unlist(folds)], w[unlist(folds)])
})
