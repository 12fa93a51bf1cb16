search <- NULL
metric <- ..metric..
# Matchby does not say which row of a pair was matched to the other, so Match lists the pairs.
..seed..
pairs <- do.call(rbind, lapply(members, function(rows) {
  listed(suppressWarnings(Matching::Match(
    Tr = d[rows], X = columns[rows, , drop = FALSE], Weight.matrix = metric, version = "fast",
    ..arguments..
  )), rows)
}))
..seed..
fit <- if (length(pairs)) Matching::Matchby(
  Y = y, Tr = d, X = columns, by = groups, Weight.matrix = metric, print.level = 0,
  ..arguments.., ..variance..
)
