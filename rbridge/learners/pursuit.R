self_tuning(..binary.., ..n_folds.., function(X, y, w, folds) {
  # Cubic B-splines on 17 segments, onto which the whole line is squeezed.
  basis <- function(u, derivs = 0) {
    B <- splines::splineDesign(-3:20, 8.5 * (1 + u / sqrt(16 + u^2)), derivs = derivs)
    if (derivs) B * 8.5 * 16 / (16 + u^2)^1.5 else B
  }
  roughness <- crossprod(diff(diag(20), differences = 2))
  variances <- c(0, 0.04, 0.12, 0.35, 1)^2
  values <- function(ridge, Z) drop(basis(drop(Z %*% ridge$direction)) %*% ridge$spline)

  # Each entry of the direction goes to its posterior mean under a mixture of normal priors.
  turn <- function(ridge, Z, stiffness, pull) {
    counts <- ridge$cost <- 0
    for (j in seq_len(ncol(Z))) {
      precision <- 1e-12 + sum(stiffness * Z[, j]^2)
      estimate <- ridge$direction[j] + sum(pull * Z[, j]) / precision
      z2 <- precision * estimate^2
      lost <- 1 / (1 + precision * variances)
      log_joint <- log(ridge$chances) + (log(lost) - z2 * lost) / 2
      posterior <- softmax(log_joint)
      kept <- sum(posterior * (1 - lost))
      counts <- counts + posterior
      ridge$cost <- ridge$cost - max(log_joint) + log(max(posterior)) - z2 * (1 - kept)^2 / 2
      pull <- pull - (kept * estimate - ridge$direction[j]) * stiffness * Z[, j]
      ridge$direction[j] <- kept * estimate
    }
    ridge$chances <- (counts + 0.1) / sum(counts + 0.1)
    ridge
  }
  softmax <- function(x) proportions(exp(x - max(x)))

  # The spline and the direction in turn. `score` is about minus twice the log evidence.
  refine <- function(ridge, Z, y, w, n_steps) {
    for (step in 0:n_steps) {
      spread <- sqrt(mean((Z %*% ridge$direction)^2))
      if (!spread) return(modifyList(ridge, list(spline = numeric(20), score = 1e300)))
      ridge$direction <- ridge$direction / spread
      index <- drop(Z %*% ridge$direction)
      B <- basis(index)
      gram <- crossprod(B, w * B)
      inverse <- chol2inv(chol(gram + ridge$penalty * roughness + diag(1e-6, 20)))
      ridge$spline <- drop(inverse %*% crossprod(B, w * y))
      freedom <- sum(inverse * gram)
      residuals <- y - drop(B %*% ridge$spline)
      squares <- 1e-30 + sum(w * residuals^2)
      if (step == n_steps) break
      noise <- if (..binary..) 1 else squares / max(length(y) - freedom, 1)
      bend <- sum(diff(ridge$spline, differences = 2)^2) + 1e-30
      ridge$penalty <- min(max(noise * max(freedom - 2, 0.01) / bend, 1e-3), 1e4)
      slopes <- drop(basis(index, 1) %*% ridge$spline)
      ridge <- turn(ridge, Z, w * slopes^2 / noise, w * slopes * residuals / noise)
    }
    misfit <- if (..binary..) squares else length(y) * log(squares)
    modifyList(ridge, list(score = misfit + 2 * (ridge$cost + freedom)))
  }

  # The linear fit, the principal Hessian direction and the three strongest columns.
  starts <- function(Z, y, w) {
    pull <- w * (y - weighted.mean(y, w))
    bends <- scale(abs(Z), scale = FALSE)
    slope <- drop(pull %*% Z)
    strength <- sqrt(slope^2 + (drop(pull %*% bends) / (sqrt(colMeans(bends^2)) + 1e-6))^2)
    hessian <- ifelse(slope < 0, -strength, strength)
    for (step in 1:4) {
      hessian <- drop(crossprod(Z, pull * Z %*% hessian))
      if (any(hessian != 0)) hessian <- hessian / sqrt(sum(hessian^2))
    }
    singles <- lapply(head(order(-strength), 3), function(j) as.numeric(seq_along(slope) == j))
    lapply(c(list(slope, hessian), singles), function(direction) {
      list(direction = direction, chances = proportions(c(ncol(Z), 20, 10, 3, 1)), penalty = 1)
    })
  }

  # Each call of the function returned gives a model of these rows with one more term.
  growing <- function(X, y, w) {
    centre <- colMeans(X)
    widths <- sqrt(colMeans(sweep(X, 2, centre)^2))
    widths[apply(X, 2, function(x) min(x) == max(x))] <- Inf
    Z <- scale(X, centre, widths)
    level <- weighted.mean(y, w)
    unit <- if (..binary.. || min(y) == max(y)) 1 else sqrt(mean((y - mean(y))^2))
    if (..binary..) level <- qlogis(min(max(level, 1e-9), 1 - 1e-9)) else y <- (y - level) / unit
    ridges <- NULL
    total <- numeric(length(y))
    working <- function(term) {
      if (!..binary..) return(list(y = y - total + term, w = w))
      p <- plogis(level + total)
      variance <- pmax(p * (1 - p), abs(y - p) / 2 + 1e-4)
      list(y = (y - p) / variance + term, w = w * variance)
    }
    refit <- function(ridge, term = values(ridge, Z)) {
      force(term)
      left <- working(term)
      ridge <- refine(ridge, Z, left$y, left$w, 2)
      total <<- total + values(ridge, Z) - term
      ridge
    }
    model <- function(ridges, shares = rep(1, length(ridges))) {
      ridges <- ridges[shares > 1e-6]
      shares <- shares[shares > 1e-6]
      function(X) {
        terms <- Map(`*`, unit * shares, lapply(ridges, values, scale(X, centre, widths)))
        sum <- Reduce(`+`, terms, rep(level, nrow(X)))
        if (..binary..) plogis(sum) else sum
      }
    }
    function() {
      if (is.null(ridges)) return(model(ridges <<- list()))
      rows <- seq(1, length(y), by = ceiling(length(y) / 4000))
      left <- lapply(working(0), `[`, rows)
      part <- Z[rows, , drop = FALSE]
      trials <- lapply(starts(part, left$y, left$w), refine, part, left$y, left$w, 3)
      scores <- sapply(trials, `[[`, "score")
      best <- which.min(scores)
      n_earlier <- length(ridges)
      ridges <<- c(ridges, list(refit(refit(refit(trials[[best]], 0)))))
      if (n_earlier) ridges <<- lapply(ridges, refit)
      if (length(rows) < length(y)) return(model(ridges))
      trials[[best]] <- ridges[[n_earlier + 1]]
      model(c(head(ridges, -1), trials), c(rep(1, n_earlier), softmax(-scores / 20)))
    }
  }

  growers <- lapply(folds, function(test) growing(X[-test, , drop = FALSE], y[-test], w[-test]))
  rows <- unlist(folds)
  stages <- list()
  previous <- Inf
  repeat {
    stage <- fold_mean(lapply(growers, function(grow) grow()), X, folds)
    stages <- c(stages, list(stage))
    loss <- total_loss(y[rows], stage$held_out, w[rows], ..binary..)
    if (length(stages) > ..max_terms.. || loss >= previous * (1 - 1e-3)) break
    previous <- loss
  }
  best_blend(stages, y[rows], w[rows])
})
