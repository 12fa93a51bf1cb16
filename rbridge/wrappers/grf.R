..set_seed..
forest <- grf::causal_forest(
  X, y, d, seed = sample.int(.Machine$integer.max, 1), num.threads = n_threads,
  ..arguments..
)
effects <- predict(forest, estimate.variance = TRUE, num.threads = n_threads)
propensity <- forest$W.hat
forest$W.hat <- pmin(pmax(propensity, ..lowest..), ..highest..)  # grf itself does not clip
average <- grf::average_treatment_effect(forest, target.sample = ..target..)
list(
  estimate = average[["estimate"]], std_error = average[["std.err"]],
  cate = effects$predictions, cate_std_error = sqrt(effects$variance.estimates),
  outcome_mean = forest$Y.hat, propensity = propensity,
  importance = c(grf::variable_importance(forest))
)
