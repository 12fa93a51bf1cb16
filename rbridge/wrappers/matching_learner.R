local({
  ..seed..
  frame <- data.frame(X, d = ..target.., w = w)
  task <- ..task..(frame, target = "d")
  task$set_col_roles("w", ..weight_role..)
  lgr::get_logger("mlr3")$set_threshold("warn")
  predicted <- mlr3::resample(task, ..learner.., mlr3::rsmp("cv", folds = ..n_folds..))$prediction()
  values <- if (is.null(predicted$prob)) predicted$response else predicted$prob[, "1"]
  pmin(pmax(values[order(predicted$row_ids)], 0.5 / length(d)), 1 - 0.5 / length(d))
})
