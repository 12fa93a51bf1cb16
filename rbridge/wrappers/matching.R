w <- ..weights..
groups <- ..groups..
score <- ..score..
columns <- cbind(score, X[, ..columns.., drop = FALSE])

# With CommonSupport, Match numbers the rows that are left.
kept <- seq_along(y)
if (..common_support..) {
  ends <- sapply(split(columns[, 1], d), range)
  kept <- which(columns[, 1] >= max(ends[1, ]) - ..tolerance.. &
                  columns[, 1] <= min(ends[2, ]) + ..tolerance..)
}
members <- Filter(function(rows) length(unique(d[rows])) == 2, split(kept, groups[kept]))

# Look for the inputs that Match mishandles. It stops on a constant column, unless that is zero.
faults <- c(scale = FALSE, singular = FALSE, near_exact = FALSE, regression = FALSE)
for (rows in members) {
  constant <- apply(columns[rows, , drop = FALSE], 2, function(x) diff(range(x)) <= 2e-15 * abs(x[1]))
  # The first column moves as a whole, so that rows outside the support stay outside.
  if (..common_support.. && constant[1]) columns[, 1] <- columns[, 1] - columns[rows[1], 1]
  columns[rows, constant] <- 0
  part <- columns[rows, , drop = FALSE]
  shares <- w[rows] / sum(w[rows])
  centred <- sweep(part, 2, colSums(shares * part))
  variances <- colSums(shares * centred^2)
  unit <- sweep(centred, 2, ifelse(constant, 1, sqrt(variances * length(rows) / (length(rows) - 1))), "/")
  gaps <- apply(part[, ..exact.., drop = FALSE], 2, function(x) min(diff(sort(unique(x))), Inf))
  faults[1:3] <- faults[1:3] | c(
    any(!constant & (variances < 1e-6 * colSums(shares * part^2) | variances * sum(w[rows]) < 2^-26)),
    ..mahalanobis.. && min(eigen(crossprod(unit) / length(rows))$values) <= 1e-7,
    any(gaps <= ..tolerance..)
  )
}

if (..common_support.. && sd(columns[, 1]) < 1e-3) faults["scale"] <- TRUE

listed <- function(fit, rows) {  # fit is NA when nothing is matched
  if (is.list(fit)) cbind(rows[fit$MatchLoopC[, 1]], rows[fit$MatchLoopC[, 2]], fit$weights)
}
..fit..
if (!length(pairs)) fit <- NULL

if (..bias_adjust.. && length(pairs)) {
  for (arm in unique(d[pairs[, 2]])) {
    used <- pairs[d[pairs[, 2]] == arm, , drop = FALSE]
    design <- sqrt(used[, 3]) * cbind(1, ..Z..)[used[, 2], , drop = FALSE]
    values <- eigen(crossprod(design), only.values = TRUE)$values
    lengths <- pmax(sqrt(colSums(design^2)), 1e-300)
    faults["regression"] <- faults["regression"] || min(values) <= max(2^-26, 1e-15 * max(values)) ||
      kappa(sweep(design, 2, lengths, "/"), exact = TRUE) > 1e3
  }
}
list(
  estimate = fit$est, std_error = fit[["se"]], paired_std_error = fit$se.standard,
  unadjusted_estimate = fit$est.noadj, focal = pairs[, 1], match = pairs[, 2],
  pair_weights = pairs[, 3], dropped_for_support = setdiff(seq_along(y), kept), score = score,
  matrix = metric, balance_p_values = as.numeric(search$value), faults = as.list(faults)
)
