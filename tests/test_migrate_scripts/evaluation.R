# In the style of a programme evaluation: a score of factors alone, several binary outcomes,
# and an invalid call near the end.
suppressMessages(library(Matching))
set.seed(4)
n <- 400
survey <- data.frame(
  region = factor(sample(c("south", "north", "east"), n, TRUE), c("south", "north", "east")),
  schooling = sample(c("none", "some", "degree"), n, TRUE), visited = rbinom(n, 1, 0.3)
)
for (name in c("polio", "measles", "tetanus", "hepatitis")) {
  survey[[name]] <- rbinom(n, 1, 0.5 + 0.1 * survey$visited)
}
survey$schooling[1:7] <- NA
survey <- survey[complete.cases(survey), ]
setwd(tempdir())

model <- glm(visited ~ region + schooling, family = binomial, data = survey)
for (name in c("polio", "measles", "tetanus", "hepatitis")) {
  matched <- Match(Y = survey[[name]], Tr = survey$visited, X = model$fitted)
  summary(matched)
}
adjusted <- lm(polio ~ visited + region + schooling, data = survey)
print(coef(adjusted))
rm(list = setdiff(ls(), "survey"))
Match(Y = survey$polio, Tr = survey$visited, X = model$fitted)
cat("Never reached.\n")
