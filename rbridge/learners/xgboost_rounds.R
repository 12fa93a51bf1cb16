custom_learner(..binary..,
  # XGBoost's penalties are in units of weight, so weights are scaled to a mean of 1.
  function(task) with(task_arrays(task), trained(..learner.., X, y, if (length(w)) w / mean(w))),
  function(model, task, settings) model(task_arrays(task)$X)
)
