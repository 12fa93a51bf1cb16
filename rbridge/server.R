# Runs one call in the worker. Errors and warnings come back as values, each with its own call.
local({
  # Reduce a value to named lists, text and doubles, in which every NA stays missing.
  plain <- function(value) {
    if (is.list(value)) {
      if (is.null(names(value))) names(value) <- seq_along(value)
      lapply(value, plain)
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

    started <- Sys.time()
    tryCatch(
      withCallingHandlers(
        {
          value <- eval(str2expression(code), list2env(inputs, parent = globalenv()))
          reply$seconds <- as.double(Sys.time() - started, units = "secs")
          reply$value <- plain(value)
        },
        warning = function(condition) {
          reply$warnings <<- union(reply$warnings, conditionMessage(condition))
          tryInvokeRestart("muffleWarning")
        },
        message = function(condition) tryInvokeRestart("muffleMessage")
      ),
      error = function(condition) reply$error <<- conditionMessage(condition)
    )
    plain(reply)
  }
})
