self_tuning(..binary.., ..n_folds.., function(X, y, w, folds) {
  members <- list(
..members..
  )
  fits <- lapply(members, function(member) {
    if (!is.null(attr(member, "validate"))) return(attr(member, "validate")(X, y, w, folds))
    fold_mean(lapply(folds, function(test) {
      trained(member, X[-test, , drop = FALSE], y[-test], if (any(w != 1)) w[-test])
    }), X, folds)
  })
  rows <- unlist(folds)
  blend <- best_blend(fits, y[rows], w[rows])
  if (!..stretches.. || min(blend$held_out) == max(blend$held_out)) return(blend)
  # The largest factor about the mean whose squared error is within the slack of the least.
  centre <- weighted.mean(blend$held_out, w[rows])
  spread <- blend$held_out - centre
  line <- lm(y[rows] - centre ~ 0 + spread, weights = w[rows])
  factor <- coef(line)[[1]] + sqrt(slack(length(y)) * deviance(line) / sum(w[rows] * spread^2))
  stretch <- function(values) centre + min(max(factor, 1), 2) * (values - centre)
  list(predict = function(X) stretch(blend$predict(X)), held_out = stretch(blend$held_out))
})
