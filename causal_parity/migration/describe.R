# What a record holds of each kind of call. An error here is the reason that it is not translated.

describe_match <- function(result, given, written, definition, frame, caller) {
  if (!is.list(result)) stop("R found no match.")
  data <- c("Y", "Tr", "X", "Z", "by", "weights")
  defaults <- as.list(formals(definition))
  options <- setdiff(names(defaults), c(data, "V", "match.out", "..."))
  values <- lapply(defaults[options], eval, baseenv())
  values[intersect(options, names(given))] <- given[intersect(options, names(given))]
  if (is.list(values$Weight.matrix)) values$Weight.matrix <- values$Weight.matrix$Weight.matrix
  if ("by" %in% names(defaults)) {  # Matchby settles these among themselves
    settled <- c("ties", "replace", "Var.calc")
    values[settled] <- mget(settled, frame)
  }
  for (name in intersect(c("X", "Z"), names(given))) {
    if (is.data.frame(given[[name]])) given[[name]] <- as.matrix(given[[name]])
    if (!is.null(given[[name]])) storage.mode(given[[name]]) <- "double"
  }
  if (is.factor(given[["Y"]])) given[["Y"]] <- as.double(given[["Y"]])
  list(
    settings = settings(values),
    passed_on = settings(if ("..." %in% names(defaults)) eval(quote(list(...)), frame)),
    columns = sapply(data, simplify = FALSE, function(name) {
      columns(given[[name]], written[[name]], caller, name)
    }),
    estimate = result$est, std_error = result[["se"]], paired_std_error = result$se.standard,
    reuses_matches = !is.null(given[["match.out"]]),
    treated = result$index.treated, control = result$index.control
  )
}

describe_lm <- function(result, frame, treatment) {
  terms <- result$terms
  labels <- attr(terms, "term.labels")
  has_it <- vapply(labels, function(label) treatment %in% all.vars(str2lang(label)), NA)
  if (!any(has_it)) return(NULL)  # such as a first stage
  own <- which(has_it & attr(terms, "order") == 1)
  design <- stats::model.matrix(terms, frame, result$contrasts)
  term_of <- attr(design, "assign")
  if (sum(term_of %in% own) != 1) stop("The treatment must be one regressor with one coefficient.")
  if (!attr(terms, "intercept")) stop("The model has no intercept.")
  if (!is.null(result$offset)) stop("The model has an offset.")
  if (inherits(result, "mlm")) stop("The model has several outcomes.")

  weights <- result$weights
  used <- if (is.null(weights)) TRUE else weights != 0  # as lm counts its rows
  taken <- function(name, values) {
    name <- sub("^[\\w.]+[$]([\\w.]+)$", "\\1", name, perl = TRUE)  # rows$x is x
    list(column(name, values[used]))
  }
  # A variable that enters on its own stays one column, as it is in the script's data.
  of_term <- function(term) {
    coded <- which(term_of == term)
    variable <- which(attr(terms, "factors")[, term] > 0)
    values <- frame[[variable[1]]]
    is_label <- is.factor(values) || is.character(values)
    width <- if (is_label) length(unique(values)) - 1 else 1
    if (length(variable) == 1 && is.null(dim(values)) && length(coded) == width) {
      return(taken(names(frame)[variable], values))
    }
    do.call(c, lapply(coded, function(k) taken(colnames(design)[k], design[, k])))
  }
  position <- which(term_of == own)
  coefficient <- colnames(design)[position]
  is_itself <- holds(frame[[treatment]], design[, position])
  table <- stats::summary.lm(result)$coefficients
  if (is.na(result$coefficients[position])) stop("lm dropped the treatment as collinear.")
  row <- sum(!is.na(result$coefficients[seq_len(position)]))
  list(
    columns = list(
      outcome = taken(names(frame)[1], frame[[1]]),
      treatment = taken(if (is_itself) treatment else coefficient, design[, position]),
      covariates = do.call(c, c(list(list()), lapply(setdiff(seq_along(labels), own), of_term))),
      weights = if (is.null(weights)) list() else {
        taken(name_of(weights, result$call$weights, emptyenv(), "weights"), weights)
      }
    ),
    interacts = sum(has_it) > 1, n_dropped = length(result$na.action) + sum(!used),
    estimate = table[row, 1], std_error = table[row, 2]
  )
}

describe_doubleml <- function(model, predictions) {
  data <- model$data
  private <- model$.__enclos_env__$private
  if (!is.character(model$score)) stop("The score is a function of the script's own.")
  if (private$fold_specific_params) stop("The learners have other settings in each fold.")
  if (data$n_treat > 1 && !data$use_other_treat_as_covariate) {
    stop("use_other_treat_as_covariate = FALSE has no counterpart. Fit each treatment alone.")
  }
  learners <- sapply(names(model$learner), simplify = FALSE, function(slot) {
    learner <- model$learner[[slot]]
    tuned <- do.call(c, unname(model$params[startsWith(names(model$params), slot)]))
    values <- unique(lapply(tuned, function(changes) {
      replace(learner$param_set$values, names(changes), changes)
    }))
    if (length(values) > 1) stop(slot, " has other settings for each arm, treatment or instrument.")
    key <- if (is.na(learner$man)) learner$id else sub(".*mlr_learners_", "", learner$man)
    list(key = key, settings = settings(values[[1]]))
  })

  n <- data$n_obs
  cells <- sapply(model$smpls, function(split) {
    tested <- rep(seq_along(split$test_ids), lengths(split$test_ids))
    replace(rep(2, n), unlist(split$test_ids), tested)  # without cross-fitting, cell 2 only trains
  })
  in_every_fold <- function(test) {
    passes <- function(split) {
      all(mapply(test, split$train_ids, list(split$test_ids), seq_along(split$test_ids)))
    }
    model$n_folds == 1 || private$is_cluster_data || all(vapply(model$smpls, passes, NA))
  }
  if (!in_every_fold(function(train, tests, k) length(train) + length(tests[[k]]) == n)) {
    stop("A fold is not trained on all the other rows.")
  }
  options <- c(
    "n_folds", "n_rep", "dml_procedure", "apply_cross_fitting", "score", "trimming_threshold",
    "partialX", "partialZ"
  )
  values <- c(mget(intersect(options, names(model)), model), model$subgroups)
  if (private$is_cluster_data) values$n_folds <- private$n_folds_per_cluster
  if (isTRUE(model$trimming_rule != "truncate")) values$trimming_threshold <- 0
  roles <- list(
    outcome = data$y_col, treatment = data$d_cols, instrument = data$z_cols,
    cluster = data$cluster_cols,
    covariates = sort(enc2utf8(data$x_cols), method = "radix")  # as mlr3 hands them to a learner
  )
  list(
    class = class(model)[1], settings = settings(values), learners = learners, cells = cells,
    trains_in_order = in_every_fold(function(train, tests, k) {
      identical(as.double(train), as.double(unlist(lapply(tests[-k], sort))))
    }),
    columns = lapply(roles, lapply, function(name) column(name, data$data[[name]])),
    predictions = predictions, estimate = model$coef, std_error = model$se
  )
}

# Rows times draws, of one fit and of all. Each takes 16 bytes of a temporary file.
max_draws <- 2.5e7
room_for_draws <- 1e8

# bartc evaluates its data more than once, so they are taken from the fit.
describe_bartc <- function(result, written, frame, caller) {
  if (result$method.rsp != "bart") stop('Only method.rsp = "bart" has a counterpart.')
  if (!is.null(written$parametric)) stop("parametric has no counterpart.")
  if (!isFALSE(frame$crossvalidate)) stop("crossvalidate has no counterpart.")
  if (isTRUE(result$use.ranef)) stop("group.by has a counterpart only with use.ranef = FALSE.")
  if (any(result$missingRows)) stop("Some outcomes are missing, and bartc imputes them.")

  data <- result$data.rsp
  X <- asplit(data@x[, colnames(data@x) != result$name.trt, drop = FALSE], 2)
  score <- if (frame$p.scoreAsCovariate) result$p.score
  groups <- if (!is.null(result$group.by)) droplevels(as.factor(result$group.by))
  dummies <- lapply(if (nlevels(groups) == 2) levels(groups)[2] else levels(groups), `==`, groups)
  for (added in c(if (!is.null(score)) list(score), dummies)) {
    X[utils::tail(which(vapply(X, holds, NA, added)), 1)] <- NULL
  }

  evaluated <- function(codes) settings(lapply(codes, eval, caller))
  listed <- function(name) evaluated(if (length(frame[[name]])) as.list(written[[name]])[-1])
  named <- function(values, name) columns(values, written[[name]], caller, name)
  dots <- setdiff(names(written), names(formals(bartCause::bartc)))
  values <- result[c("estimand", "method.trt", "commonSup.rule", "commonSup.cut")]
  if (is.null(score)) values$method.trt <- "none"
  result$group.effects <- FALSE
  average <- summary(result)$estimates
  size <- length(result$mu.hat.obs)
  is_saved <- size <= min(max_draws, room_for_draws)
  if (is_saved) room_for_draws <<- room_for_draws - size
  by_draw <- function(fits) if (is_saved) matrix(fits, ncol = length(data@y))
  list(
    settings = settings(c(values, seed = frame$seed)), sampler = evaluated(written[dots]),
    outcome_sampler = listed("args.rsp"), score_sampler = listed("args.trt"),
    columns = list(
      outcome = named(data@y, "response"), treatment = named(result$trt, "treatment"),
      covariates = named(X, "confounders"), weights = named(data@weights, "weights"),
      groups = named(groups, "group.by"),
      propensity = named(if (result$method.trt == "given") score, "method.trt")
    ),
    estimate = average$estimate, std_error = average$sd, sigma = result$fit.rsp$sigma,
    observed = by_draw(result$mu.hat.obs), counterfactual = by_draw(result$mu.hat.cf)
  )
}
