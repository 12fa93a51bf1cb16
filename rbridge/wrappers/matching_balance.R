fit <- structure(
  list(index.treated = treated, index.control = control, weights = weights, orig.nobs = length(d)),
  class = "Match"
)
..seed..
tests <- Matching::MatchBalance(
  d ~ X, match.out = fit, weights = ..weights.., nboots = ..n_bootstrap.., ks = ..ks.., print.level = 0
)
t(sapply(c(tests$BeforeMatching, tests$AfterMatching), function(x) c(
  x$mean.Tr, x$mean.Co, x$sdiff / 100, x$sdiff.pooled / 100, x$var.ratio, x$p.value,
  unlist(x$qqsummary.raw), unlist(x$qqsummary), c(x$ks$ks.boot.pvalue, NA)[1]
)))
