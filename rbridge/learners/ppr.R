custom_learner(..binary..,
  train = function(task) with(task_arrays(task), {
    if (is.null(w)) w <- rep(1, length(y))
    folds <- inner_folds(y, ..binary.., ..n_folds..)
    rows <- unlist(folds)
    fit <- function(test, n_terms) {
      if (n_terms == 0) return(function(X) rep(weighted.mean(y[-test], w[-test]), nrow(X)))
      model <- ppr(X[-test, , drop = FALSE], y[-test], w[-test], nterms = n_terms,
                   sm.method = "spline", df = 5)
      # ppr has no link, so a probability is kept within bounds.
      function(X) if (..binary..) pmin(pmax(predict(model, X), 0.01), 0.99) else predict(model, X)
    }
    least <- Inf
    for (n_terms in 0:..nterms..) {
      fits <- lapply(folds, fit, n_terms)
      held_out <- unlist(Map(function(fit, test) fit(X[test, , drop = FALSE]), fits, folds))
      loss <- sum(w[rows] * (held_out - y[rows])^2)
      if (loss >= least) break
      least <- loss
      best <- fits
    }
    best
  }),
  predict = function(model, task, settings) {
    Reduce(`+`, lapply(model, function(fit) fit(task_arrays(task)$X))) / length(model)
  }
)
