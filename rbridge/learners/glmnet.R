local({
  learner <- ..learner..
  # glmnet refuses a single column, and ignores a constant one.
  if (NCOL(X) > 1) learner else custom_learner(..binary..,
    function(task) with(task_arrays(task), trained(learner, cbind(X, 0), y, w)),
    function(model, task, settings) model(cbind(task_arrays(task)$X, 0))
  )
})
