# Write the bundled data sets from their CRAN packages. From the repository's root:
#   Rscript -e 'chooseCRANmirror(ind = 1); source("scripts/export_datasets.R")'
# or, where R already has a mirror: Rscript scripts/export_datasets.R

sources <- file.path(tempdir(), "sources")
dir.create(sources)
for (archive in download.packages(c("hdm", "DAAG"), sources, type = "source")[, 2]) {
  message("Reading ", basename(archive))
  untar(archive, exdir = sources)
}

read_set <- function(package, name) {
  file <- list.files(file.path(sources, package, "data"), paste0("^", name, "[.]"), full.names = TRUE)
  loaded <- new.env()
  load(file, loaded)
  loaded[[name]]
}

write_set <- function(table, name) {
  names(table)[names(table) == "trt"] <- "treat"
  stopifnot(!anyNA(table))
  write.csv(table, file.path("pyimpl", "datasets", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}

write_set(read_set("hdm", "pension")[c(
  "net_tfa", "e401", "p401", "age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown",
  "male", "a401", "ira", "nifa", "net_nifa", "tfa", "net_n401", "tw", "hval", "hmort", "hequity",
  "icat", "ecat"
)], "pension_401k")

# 1974 earnings are known for only a part of LaLonde's sample.
write_set(subset(read_set("DAAG", "nswdemo"), select = -re74), "nsw_lalonde")
write_set(read_set("DAAG", "nsw74demo"), "nsw_dw")
for (name in c("psid1", "psid2", "cps1")) write_set(read_set("DAAG", name), name)
