# Values as a record holds them, and the names that the script's author knows them by.

# Logical values and numbers reach Python alike, so a setting says which it is.
settings <- function(values) {
  lapply(values, function(value) {
    is_plain <- is.null(value) || is.atomic(value)
    list(is_logical = is.logical(value), value = if (is_plain) value else class(value)[1])
  })
}

column <- function(name, values) {
  if (is.character(values)) values <- factor(values)
  if (is.factor(values)) values <- droplevels(values)
  list(
    name = name, values = as.double(values), levels = levels(values), ordered = is.ordered(values)
  )
}

# The columns of a vector, matrix or list that the script wrote as `code`.
columns <- function(values, code, caller, fallback) {
  if (is.null(values)) return(list())
  if (is.matrix(values)) values <- asplit(values, 2)
  if (!is.list(values)) return(list(column(name_of(values, code, caller, fallback), values)))
  is_listed <- is.call(code) && deparse1(code[[1]]) %in% c("cbind", "list") &&
    length(code) == length(values) + 1
  lapply(seq_along(values), function(k) {
    name <- c(names(values)[k], "")[1]
    if (is.na(name) || !nzchar(name)) {
      part <- if (is_listed) code[[k + 1]] else if (length(values) == 1) code
      name <- name_of(values[[k]], part, caller, paste0(fallback, k))
    }
    column(name, values[[k]])
  })
}

# The name of a data frame's column that holds these values; failing that, the code itself.
name_of <- function(values, code, caller, fallback) {
  root <- code
  while (is.call(root) && deparse1(root[[1]]) %in% c("$", "[[", "[")) root <- root[[2]]
  indexed <- if (is.call(code) && is.name(root)) get0(as.character(root), caller)
  globals <- Filter(function(name) !bindingIsActive(name, globalenv()), ls(globalenv()))
  frames <- Filter(is.data.frame, c(list(indexed), mget(globals, globalenv())))
  same <- unlist(lapply(frames, function(frame) {
    names(frame)[vapply(frame, holds, NA, values)]
  }))
  written <- if (is.language(code)) all.names(code)
  short <- is.language(code) && nchar(text <- deparse1(code)) <= 60 && !startsWith(text, "..")
  is_field <- is.data.frame(indexed) && identical(code[[1]], quote(`$`))
  in_frame <- if (is_field) as.character(code[[3]])
  unname(c(intersect(written, same), same, in_frame, if (short) text, fallback)[1])
}

holds <- function(candidate, values) {
  bare <- function(x) if (is.factor(x) || is.character(x)) as.character(x) else as.double(x)
  same_in <- function(rows) identical(bare(candidate[rows]), bare(values[rows]))
  is.atomic(candidate) && length(candidate) == length(values) && same_in(1:20) && same_in(TRUE)
}

# do.call writes the function and the data themselves into its call.
call_text <- function(call, kind) {
  if (is.function(call[[1]]) || identical(call[[1]], quote(FUN))) call[[1]] <- as.name(kind)
  for (k in seq_along(call)[-1]) {
    if (!is.language(call[[k]]) && length(unlist(call[[k]])) > 10) call[[k]] <- quote(`<data>`)
  }
  paste(trimws(deparse(call, width.cutoff = 500, nlines = 3)), collapse = " ")
}
