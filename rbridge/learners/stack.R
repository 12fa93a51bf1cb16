custom_learner(..binary..,
  train = function(task) with(task_arrays(task), {
    members <- list(
..members..
    )
    folds <- inner_folds(y, ..binary.., ..n_folds..)
    models <- lapply(members, function(member) lapply(folds, function(test) {
      trained(member, X[-test, , drop = FALSE], y[-test], w[-test])
    }))
    rows <- unlist(folds)
    errors <- sapply(models, function(fits) {
      unlist(Map(function(fit, test) fit(X[test, , drop = FALSE]), fits, folds)) - y[rows]
    })
    if (!is.null(w)) errors <- errors * sqrt(w[rows])
    shares <- nnls::nnls(rbind(errors / norm(errors, "F"), 1), c(0 * rows, 1))$x
    list(models = models[shares > 0], shares = shares[shares > 0] / sum(shares))
  }),
  predict = function(model, task, settings) {
    X <- task_arrays(task)$X
    mean_of <- function(fits) Reduce(`+`, lapply(fits, function(fit) fit(X))) / length(fits)
    Reduce(`+`, Map(`*`, model$shares, lapply(model$models, mean_of)))
  }
)
