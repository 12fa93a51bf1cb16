shares <- weights * ..target.. / sum(weights * ..target..)
origin <- X[which.max(shares), ]
X <- sweep(X, 2, origin)  # so that a constant column centres to exactly zero
shift <- colSums(shares * X)
X <- sweep(X, 2, shift)
design <- cbind(1, d, X, if (..interact..) d * X)

# lm chooses the collinear columns to drop; estimatr's own pivoting could drop the treatment.
plain <- lm(y ~ 0 + design, weights = weights)
kept <- !is.na(coef(plain))
lengths <- sqrt(colSums(weights * design^2))
aliases <- qr.coef(plain$qr, sqrt(weights) * design[, !kept, drop = FALSE])
confounded <- which(!kept)[abs(aliases[2, ]) * lengths[2] > 1e-6 * lengths[!kept]]

unit <- unname(sweep(design, 2, lengths, "/")[, kept, drop = FALSE])
fit <- estimatr::lm_robust(y ~ 0 + unit, weights = weights, ..arguments..)

population_term <- 0
if (..interact.. && ..population..) {
  slopes <- tail(ifelse(kept, coef(plain), 0), ncol(X))
  population_term <- sum(rowsum(shares * X %*% slopes, ..groups..)^2)
}

# The effect's terms are the treatment and its interactions.
terms <- c(2, if (..interact..) 2 + ncol(X) + seq_len(ncol(X)))
covariance <- matrix(0, ncol(design), ncol(design))
covariance[kept, kept] <- fit$vcov / outer(lengths[kept], lengths[kept])
list(
  estimate = coef(plain)[2],
  std_error = sqrt((fit$std.error[2] / lengths[2])^2 + population_term),
  df = fit$df[2], n_obs = fit$nobs, population_term = population_term,
  coefficients = coef(plain), confounded = confounded,
  centre = origin + shift, covariance = covariance[terms, terms, drop = FALSE]
)
