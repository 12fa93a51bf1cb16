# rbounds walks from 1 to Gamma in steps of GammaInc; one step reaches any level.
at <- function(bounds, level, ...) {
  unlist(tail(bounds(..., Gamma = level, GammaInc = if (level > 1) level - 1 else 1)$bounds, 1))[2:3]
}
t(sapply(gamma, function(level) {
  if (..binary..) {
    return(at(rbounds::binarysens, level, sum(treated < control), sum(treated > control)))
  }
  c(at(rbounds::psens, level, treated, control),
    at(rbounds::hlsens, level, treated, control, pr = precision))
}))
