# Install the packages named after the first argument, which is a mirror to use if R has none.
arguments <- commandArgs(trailingOnly = TRUE)
repos <- getOption("repos")
if (!any(grepl("://", repos))) {
  repos <- if (nzchar(arguments[1])) arguments[1] else getCRANmirrors(local.only = TRUE)$URL[1]
}

library_path <- .libPaths()[1]
if (file.access(library_path, mode = 2) != 0) {
  library_path <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), ":")[[1]][1])
  dir.create(library_path, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(library_path, .libPaths()))
}

absent <- Filter(function(package) !requireNamespace(package, quietly = TRUE), arguments[-1])
if (length(absent)) {
  cores <- max(1, parallel::detectCores(), na.rm = TRUE)
  if (!nzchar(Sys.getenv("MAKEFLAGS"))) Sys.setenv(MAKEFLAGS = paste0("-j", min(cores, 4)))
  install.packages(absent, lib = library_path, repos = repos[grepl("://", repos)], Ncpus = cores)
}
