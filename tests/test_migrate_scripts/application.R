# In the style of an application's model step: bartc inside a function, on a dummy-coded matrix.
set.seed(7)
n <- 150
people <- data.frame(age = rnorm(n), site = gl(3, 1, n, c("a", "b", "c")), w = runif(n, 2, 6))
people$treated <- rbinom(n, 1, plogis(people$age / 2))
people$score <- people$age + people$treated + rnorm(n)

fit_model <- function(.data, estimand, rule = "none", ...) {
  confounders <- model.matrix(~ age + site, .data)[, -1]
  tryCatch(
    bartCause::bartc(
      response = .data$score, treatment = .data$treated, confounders = confounders,
      estimand = estimand, commonSup.rule = rule, keepTrees = TRUE, seed = 2, ...,
      args.rsp = list(k = 2.5),
      n.chains = 2, n.burn = 100, n.samples = 100, n.trees = 30, n.threads = 1, verbose = FALSE
    ),
    error = function(error) NULL
  )
}
fit <- fit_model(people, "att", "sd")
print(sprintf("%a", c(fit$sd.obs[1], fit$sd.cf[1], sum(fit$trt), sum(fit$missingRows))))
weighted <- fit_model(people, "ate", weights = people$w)
failed <- fit_model(people, "everyone")

library(bartCause)
grouped <- bartc(score, treated, age, data = people, group.by = site, use.ranef = FALSE,
                 method.trt = "glm", k = 3, n.chains = 2, n.burn = 100,
                 n.samples = 100, n.threads = 1, verbose = FALSE)
mixed <- bartc(score, treated, age, data = people, group.by = site, use.ranef = TRUE,
               n.chains = 1, n.burn = 5, n.samples = 5, n.threads = 1, verbose = FALSE)
print(sprintf("%a", c(summary(grouped)$estimates$estimate, runif(1))))
