# Ways to call, and names, that must change neither the script nor the generated code.
cat("The profile says:", getOption("from.profile"), "\n")
cat("Arguments:", commandArgs(TRUE), "\n")
set.seed(5)
n <- 80
rows <- data.frame(rnorm(n), rbinom(n, 1, 0.4), rnorm(n), runif(n) * 1e9, rexp(n) * 1e-3,
                   sample(c("=cmd", "NA", "", "é"), n, TRUE), rnorm(n))
names(rows) <- c('"); system("x', "treat", "<script>", "=1+1", "a_b%", "größe",
                 'line\nbreak"""\\')
y <- rows[[1]]
d <- rows$treat
X <- rows[c(3, 5, 7)]

import <- Matching::Match(y, d, X, caliper = c(9, 8, 7), exact = c(FALSE, FALSE, FALSE))
`__import__("os")` <- do.call(Matching::Match, list(Y = y, Tr = d == 1, X = X, estimand = "ate"))
forward <- function(...) Matching::Match(...)
drawn <- forward(y + rnorm(n), d, round(rnorm(n)), ties = FALSE, replace = FALSE, M = )
each <- sapply(1:2, function(m) with(rows, Matching::Match(y, treat, `<script>`, M = m))$est)
inner <- Matching::Match(y, d, fitted(lm(y ~ treat + rows[[3]], rows)) - d, weights = rep(1, n),
                         restrict = cbind(which(d == 1)[1:4], which(d == 0)[1:4], c(-1, -1, -1, 0)))
grouped <- Matching::Matchby(y, d, round(X[[1]]), by = rows[[6]], AI = TRUE, print.level = 0)

plain <- lm(`"); system("x` ~ ., rows, model = FALSE)
weighted <- lm(y ~ factor(treat) + poly(`<script>`, 2), rows, weights = (1:n) %% 4)
crossed <- update(weighted, . ~ treat * `größe`, weights = NULL)
unrelated <- lm(y ~ `<script>`, rows)
anova <- aov(y ~ treat, rows)
no_intercept <- lm(y ~ 0 + treat, rows)
first_stage <- lm(treat ~ `<script>`, rows)

RNGkind("L'Ecuyer-CMRG")
set.seed(1)
other_generator <- Matching::Match(y, d, round(X[[1]], 1), ties = FALSE)
print(sprintf("%a", c(import$est, drawn$est, each, inner$est, coef(crossed)[2], runif(1))))
print(formals(Matching::Match)$M)
print(ls(all.names = TRUE))
print(sort(loadedNamespaces()))
quit(status = 0)
