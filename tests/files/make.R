# Writes the files beside it, as R saves them: Rscript make.R
n <- 12
d <- data.frame(
  y = c(1234.5, -0.25, NA, 1e-4, 1e5, 7:13), treated = rep(c(TRUE, FALSE), 6),
  age = c(NA, 31:41), region = factor(rep(c("south", "north", NA), 4), c("south", "north", "east")),
  grade = ordered(rep(c("low", "high"), each = 6), c("low", "high")),
  town = rep(c("São Paulo", 'the "Hague"; NL', NA), each = 4), row.names = paste("unit", 1:n)
)
write.csv(d, "write_csv.csv")
write.csv2(d, "write_csv2.csv")
write.table(d[1:5], "write_table.txt")
write.table(d[1:5], "write_table.tsv", sep = "\t", quote = FALSE)

d$scaled <- scale(1:n, scale = FALSE)
d$matrix <- matrix(1:(2 * n), n)
d$list <- I(as.list(1:n))
d$day <- as.Date("2020-01-01") + 1:n
# What bit64 stores for the integers 1 to n, and what haven makes of a labelled variable.
d$big <- structure((1:n) * 2^-1074, class = "integer64")
d$labelled <- structure(rep(c(1, 2), 6), labels = c(a = 1, b = 2), class = c("haven_labelled", "double"))
saveRDS(structure(d, class = c("tbl_df", "tbl", "data.frame")), "tibble.rds")

pilot <- d[1:4, 1:2]
main <- d[1:6]
note <- "not a table"
model <- lm(y ~ age, d)
save(pilot, main, note, model, file = "workspace.RData")

town <- rep(c("São Paulo", NA, "", "Bern"), 300)
long <- list(utf8 = town, latin1 = iconv(town, "UTF-8", "latin1"), named = setNames(town, 1:1200))
long <- structure(c(long, list(y = 1:1200)), class = "data.frame", row.names = c(NA, -1200L))
saveRDS(long, "long_text.rds", compress = "xz")
save(long, file = "long_text.RData", compress = "bzip2")
