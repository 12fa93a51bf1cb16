..set_seed..
# bartc reads column names as formula text, and ignores an argument that it does not know.
X <- X[, apply(X, 2, function(x) min(x) < max(x)), drop = FALSE]
colnames(X) <- paste0("x", seq_len(ncol(X)))
fit <- bartCause::bartc(
  y, d, X, seed = sample.int(.Machine$integer.max, 1), verbose = FALSE, keepCall = FALSE,
  n.threads = ..threads..,
  ..arguments..
)
figures <- function(by_group) {
  fit$group.effects <- by_group
  fit$commonSup.rule <- "none"  # the rows stay dropped, but are not subtracted from n a second time
  summary(fit, target = ..target..)$estimates
}
average <- figures(FALSE)  # the total beneath the groups averages over the wrong rows
groups <- if (!is.null(fit$group.by)) figures(TRUE)[seq_len(nlevels(fit$group.by)), ]

by_draw <- function(values) matrix(values, ncol = length(y))
counterfactual <- by_draw(fit$mu.hat.cf)
effect <- (by_draw(fit$mu.hat.obs) - counterfactual) * rep(2 * d - 1, each = nrow(counterfactual))
sigma <- fit$fit.rsp$sigma
score <- fit$p.score
supported <- fit$commonSup.sub
..describe..
