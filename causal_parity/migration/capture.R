# Watches the estimators that a script calls, and saves one record of each call.
#
# R runs this file, as R_TESTS, before the site's and the user's profiles, which it then finds as
# usual. Nothing here may print, warn, draw a random number, load a package or evaluate one of the
# script's arguments early.
local(envir = new.env(parent = baseenv()), {
  for (file in c("columns.R", "describe.R")) {
    source(file.path(dirname(Sys.getenv("R_TESTS")), file), local = TRUE)
  }
  folder <- Sys.getenv("CAUSAL_PARITY_RECORDS")
  treatment <- Sys.getenv("CAUSAL_PARITY_TREATMENT")
  max_calls <- as.integer(Sys.getenv("CAUSAL_PARITY_MAX_CALLS"))
  n_calls <- 0
  latest <- NULL  # the last record's result and file
  splits <- new.env()  # the random states around each draw of folds
  predictions <- NULL  # of the DoubleML fit under way

  random_state <- function() globalenv()$.Random.seed

  versions <- function() {
    packages <- c("Matching", "DoubleML", "mlr3", "ranger", "glmnet", "xgboost", "bartCause")
    loaded <- sapply(Filter(isNamespaceLoaded, packages), getNamespaceVersion, simplify = FALSE)
    c(list(R = format(getRversion())), loaded)
  }

  # The code of each argument, by its full name. One that `...` passed on empty has its default.
  supplied <- function(definition, call, frame, caller) {
    codes <- as.list(match.call(definition, call, envir = caller))[-1]
    is_empty <- function(name) {
      ask <- function(question) do.call(question, list(as.name(name)), envir = frame)
      is.name(codes[[name]]) && startsWith(as.character(codes[[name]]), "..") &&
        ask("missing") && identical(ask("substitute"), formals(definition)[[name]])
    }
    codes[!names(codes) %in% Filter(is_empty, intersect(names(codes), names(formals(definition))))]
  }

  on_leaving <- function(frame, action) {
    do.call(on.exit, list(as.call(list(action)), add = TRUE), envir = frame)
  }

  # When `frame` returns, save what `describe` makes of its value, unless that is NULL.
  record <- function(kind, frame, call, describe) {
    force(call)
    on_leaving(frame, function() {
      result <- returnValue(frame)
      if (n_calls > max_calls) return()
      state <- random_state()
      facts <- if (identical(result, frame)) {
        list(refusal = "The call failed in R.")
      } else {
        tryCatch(suppressWarnings(suppressMessages(describe(result))),
                 error = function(error) list(refusal = conditionMessage(error)))
      }
      if (!is.null(state)) assign(".Random.seed", state, globalenv())
      if (is.null(facts)) return()
      n_calls <<- n_calls + 1
      path <- file.path(folder, sprintf("%.6f-%d-%06d", Sys.time(), Sys.getpid(), n_calls))
      about <- list(kind = kind, call = call_text(call, kind), versions = versions())
      saveRDS(c(facts, about), path, compress = FALSE)
      file.rename(path, paste0(path, ".rds"))  # a killed R leaves no half of a record
      latest <<- list(result = result, path = path)
    })
  }

  # Match overwrites its arguments, so each is noted at the moment that Match asks for it. An
  # argument may itself draw, and Match's own draws start from the state that it leaves.
  watch_match <- function(kind, frame, call, caller, definition) {
    if (identical(topenv(caller), environment(definition))) return()  # Matchby's own calls
    written <- supplied(definition, call, frame, caller)
    given <- new.env()
    state <- before <- random_state()
    enter <- function() before <<- random_state()
    leave <- function() if (!identical(before, random_state())) state <<- random_state()
    for (name in intersect(names(written), names(formals(definition)))) {
      noted <- bquote({
        .(enter)()
        `[[<-`(.(given), .(name), .(written[[name]]))
        .(leave)()
        .(given)[[.(name)]]
      })
      do.call(delayedAssign, list(name, noted, caller, frame))
    }
    record(kind, frame, call, function(result) {
      c(describe_match(result, as.list(given), written, definition, frame, caller),
        list(state = state))
    })
  }

  watch_lm <- function(kind, frame, call, caller, definition) {
    # sapply and do.call act for the script; a package that calls lm, as aov does, acts for itself.
    in_script <- environmentName(topenv(caller)) %in% c("R_GlobalEnv", "base")
    is_aov <- function(depth) identical(sys.function(depth), stats::aov)
    if (!in_script || any(vapply(seq_len(sys.nframe()), is_aov, NA))) return()
    record(kind, frame, call, function(result) describe_lm(result, frame$mf, treatment))
  }

  watch_bartc <- function(kind, frame, call, caller, definition) {
    written <- supplied(definition, call, frame, caller)
    # R reads `k =` as short for keepCall, and bartc as the sampler's k.
    if (!"keepCall" %in% names(call) && "k" %in% names(call)) {
      names(written)[names(written) == "keepCall"] <- "k"
    }
    state <- random_state()
    record(kind, frame, call, function(result) {
      c(describe_bartc(result, written, frame, caller), list(state = state))
    })
  }

  fingerprint <- function(model) {
    rows <- unlist(lapply(model$smpls, `[[`, "test_ids"))
    sprintf("%a", sum(sqrt(seq_along(rows)) * rows))
  }

  watch_split <- function(kind, frame, ...) {
    before <- random_state()
    on_leaving(frame, function() {
      splits[[fingerprint(get("self", frame))]] <- list(before = before, after = random_state())
    })
  }

  watch_nuisances <- function(kind, frame, ...) {
    on_leaving(frame, function() predictions <<- c(predictions, list(returnValue()$preds)))
  }

  watch_fit <- function(kind, frame, call, ...) {
    model <- get("self", frame)
    state <- random_state()
    predictions <<- NULL
    record(kind, frame, call, function(result) {
      c(describe_doubleml(model, predictions),
        list(state = state, split = splits[[fingerprint(model)]]))
    })
  }

  watchers <- list(
    Match = watch_match, Matchby = watch_match, lm = watch_lm, bartc = watch_bartc,
    fit = watch_fit, split_samples = watch_split, nuisance_est = watch_nuisances
  )
  options(causal_parity.watch = function(kind, ...) watchers[[kind]](kind, ...))

  # The function keeps its arguments and its frame. It finds the watcher through an option, so a
  # model that the script saves still works in another session.
  watch <- function(owner, name) {
    body(owner[[name]]) <- bquote({
      getOption("causal_parity.watch", function(...) NULL)(
        .(name), environment(), sys.call(), parent.frame(), sys.function()
      )
      .(body(owner[[name]]))
    })
    owner
  }

  on_load <- function(package, action) {
    hook <- function(...) action(asNamespace(package))
    setHook(packageEvent(package, "onLoad"), hook)
    if (isNamespaceLoaded(package)) hook()
  }

  watch_functions <- function(package, names) on_load(package, function(namespace) {
    for (name in names) {
      unlockBinding(name, namespace)
      watch(namespace, name)
      lockBinding(name, namespace)
    }
  })

  watch_functions("Matching", c("Match", "Matchby"))
  watch_functions("bartCause", "bartc")
  if (nzchar(treatment)) watch_functions("stats", "lm")
  on_load("DoubleML", function(namespace) {
    base <- namespace$DoubleML
    base$public_methods <- Reduce(watch, c("fit", "split_samples"), base$public_methods)
    for (name in c("DoubleMLPLR", "DoubleMLIRM", "DoubleMLPLIV", "DoubleMLIIVM")) {
      model <- namespace[[name]]
      model$private_methods <- watch(model$private_methods, "nuisance_est")
    }
  })

  # The record takes the name that its result gets at the top level, as in `name <- update(...)`.
  addTaskCallback(function(statement, value, ...) {
    is_named <- is.call(statement) && length(statement) == 3 && is.name(statement[[2]]) &&
      deparse1(statement[[1]]) %in% c("<-", "=") && identical(value, latest$result)
    if (is_named && !is.null(latest)) {
      writeLines(as.character(statement[[2]]), paste0(latest$path, ".name"))
    }
    latest <<- NULL
    TRUE
  })

  # The file shows that this process was watched, and at its end holds its last error.
  last_error <- file.path(folder, paste0(Sys.getpid(), ".error"))
  file.create(last_error)
  reg.finalizer(splits, function(...) cat(geterrmessage(), file = last_error), onexit = TRUE)
})
