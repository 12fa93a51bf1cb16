lgr::get_logger("mlr3")$set_threshold("warn")
..definitions..

# mlr3 hands a learner its columns sorted by name, so these names sort in the order of X.
named <- function(values, prefix) {
  setNames(as.data.frame(values), sprintf("%s_%05d", prefix, seq_len(ncol(values))))
}
frame <- cbind(outcome = y, named(X, "covariate"), named(d, "treatment")..more_columns..)
columns <- function(prefix) grep(prefix, names(frame), value = TRUE)
data <- DoubleML::..data_class..$new(
  data.table::as.data.table(frame), y_col = "outcome", d_cols = columns("treatment"),
  x_cols = columns("covariate")..data_arguments..
)

..set_seed..
model <- ..model_class..$new(
  data, ..learners..,
  ..arguments..
)
..before_fit..
model$fit(store_predictions = TRUE)

by_cell <- function(part, digest) sapply(model$smpls, function(split) sapply(split[[part]], digest))
result <- list(
  estimate = model$coef, std_error = model$se, n_obs = model$data$n_obs,
  repeat_estimates = t(model$all_coef), repeat_std_errors = t(model$all_se),
  cells = sapply(model$smpls, function(split) {
    cells <- rep(2, length(y))  # without cross-fitting, the rows that only train
    cells[unlist(split$test_ids)] <- rep(seq_along(split$test_ids), lengths(split$test_ids))
    cells
  }),
  training_digests = by_cell("train_ids", function(rows) sum(sqrt(rows))),
  predictions = model$predictions, score_a = model$psi_a, score_b = model$psi_b
)
..after_fit..
result
