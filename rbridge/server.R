# Runs one call in the worker. Errors and warnings come back as values, each with its own call.
local({
  timed <- function(code, inputs) {
    started <- Sys.time()
    value <- eval(str2expression(code), list2env(inputs, parent = globalenv()))
    list(value = value, seconds = as.double(Sys.time() - started, units = "secs"))
  }

  # Reduce a value to lists with distinct names, text and doubles, in which every NA stays missing.
  plain <- function(value) {
    if (is.list(value)) {
      labels <- as.character(seq_along(value))
      labels[nzchar(names(value))] <- names(value)[nzchar(names(value))]
      structure(lapply(value, plain), names = make.unique(labels))
    } else if (is.character(value) || is.factor(value)) {
      enc2utf8(as.character(value))
    } else if (!is.null(value)) {
      structure(as.double(value), dim = dim(value))
    }
  }

  function(code, inputs, packages) {
    loads <- function(package) suppressWarnings(requireNamespace(package, quietly = TRUE))
    present <- Filter(loads, packages)
    reply <- list(
      absent = setdiff(packages, present),
      versions = c(
        list(R = format(getRversion())),
        sapply(present, function(package) unname(getNamespaceVersion(package)), simplify = FALSE)
      ),
      warnings = character()
    )
    if (length(reply$absent)) return(plain(reply))

    outcome <- tryCatch(
      withCallingHandlers(
        plain(timed(code, inputs)),
        warning = function(condition) {
          reply$warnings <<- union(reply$warnings, conditionMessage(condition))
          tryInvokeRestart("muffleWarning")
        },
        message = function(condition) tryInvokeRestart("muffleMessage")
      ),
      error = function(condition) plain(list(error = conditionMessage(condition)))
    )
    c(plain(reply), outcome)
  }
})
