# effect and counterfactual have a column for each row of the data, and a row for each draw.
rows <- which(supported & d %in% ..arms..)
shares <- replace(numeric(length(y)), rows, w[rows] / sum(w[rows]))
draws <- ..draws..
untreated <- function() counterfactual - effect * rep(1 - d, each = nrow(effect))
list(
  estimate = average$estimate, std_error = average$sd,
  groups = if (!is.null(groups)) as.list(groups[c("estimate", "sd", "n")]),
  chains = array(draws, ..shape..), sigma = if (!is.null(sigma)) array(sigma, ..shape..),
  cate = colMeans(effect), cate_std_error = vapply(seq_along(y), function(i) sd(effect[, i]), 0),
  propensity = score, supported = supported,
  untreated = if (..keep_draws..) array(untreated(), c(..shape.., length(y))),
  effect = if (..keep_draws..) array(effect, c(..shape.., length(y)))
)
