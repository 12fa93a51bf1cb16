restrict <- ..restrict..
if (length(restrict)) {
  restrict[, 1:2] <- match(restrict[, 1:2], kept)
  restrict <- if (any(complete.cases(restrict))) restrict[complete.cases(restrict), , drop = FALSE]
}
..seed..
search <- ..search..
metric <- if (is.null(search)) ..metric.. else search$Weight.matrix
..seed..
fit <- if (length(members)) Matching::Match(
  Y = y, Tr = d, X = columns, Z = ..Z.., Weight.matrix = metric,
  ..arguments..
)
pairs <- listed(fit, kept)
