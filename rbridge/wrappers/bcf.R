..set_seed..
w <- ..weights..
varies <- function(columns) columns[, apply(columns, 2, function(x) min(x) < max(x)), drop = FALSE]
X <- ..columns..
moderators <- varies(X[, moderating == 1, drop = FALSE])
X <- varies(X)
score <- ..score..
fit <- bcf::bcf(
  y, d, X, moderators, pihat = if (is.null(score)) d * 0 else score, w = w,
  include_pi = if (length(unique(score)) > 1) "control" else "none",
  sd_control = 2 * sqrt(Hmisc::wtd.var(y, w)), sd_moderate = sqrt(Hmisc::wtd.var(y, w)),
  sighat = if (length(y) <= ncol(X) + 3) 1,  # least squares could leave no residual
  random_seed = sample.int(1e9, 1), no_output = TRUE, verbose = FALSE,
  n_threads = 1,  # more would add up sums in an order that varies
  ..arguments..
)

# bcf stacks its chains; from here on, the chain varies fastest.
interleaved <- c(t(matrix(seq_along(fit$sigma), ncol = ..n_chains..)))
effect <- fit$tau[interleaved, ]
sign <- rep(2 * d - 1, each = nrow(effect))
counterfactual <- fit$yhat[interleaved, ] - sign * effect
sigma <- fit$sigma[interleaved]
supported <- rep(TRUE, length(y))

# bcf summarises only the conditional ATE. These are bartCause's definitions of the others.
row_effects <- ..row_effects..
figures <- function(rows) {
  rows <- which(rows & d %in% ..arms..)
  means <- c(row_effects[, rows, drop = FALSE] %*% w[rows]) / sum(w[rows])
  variance <- var(means) + ..unseen.. * mean(sigma^2) / length(rows)
  data.frame(estimate = mean(means), sd = sqrt(variance), n = length(rows))
}
average <- figures(TRUE)
groups <- ..groups..
..describe..
