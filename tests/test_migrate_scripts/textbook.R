# In the style of a textbook chapter: one score, and Match's options one after another.
suppressMessages(library(Matching))
data(lalonde)
MatchBalance <- function(...) cat("The chapter's own function of that name.\n")

propensity <- glm(treat ~ age + educ + black + hisp + married + nodegr + re74 + re75,
                  family = binomial, data = lalonde)
ps <- fitted(propensity)
Y <- lalonde$re78
Tr <- lalonde$treat

rr.att <- Match(Y = Y, Tr = Tr, X = ps, M = 1, est = "ATT")
summary(rr.att)
rr.ate <- Matching::Match(Y, Tr, ps, M = 2, estimand = "ATE", Var.calc = 2)
set.seed(2112)
rr.pairs <- Match(Y = Y, Tr = Tr, X = ps, cal = 0.1, replace = FALSE, ties = FALSE)
rr.random <- Match(Y = Y, Tr = Tr, X = ps, ties = FALSE)
rr.caliper <- Match(Y = Y, Tr = Tr, X = ps, caliper = 0.1)
rr.support <- Match(Y = Y, Tr = Tr, X = ps, estimand = "ATC", CommonSupport = TRUE)
MatchBalance(treat ~ age, data = lalonde, match.out = rr.att)

X <- with(lalonde, cbind(age, educ, re74, log1p(re75)))
searched <- GenMatch(Tr, X, pop.size = 6, max.generations = 1, wait.generations = 1,
                     hard.generation.limit = TRUE, print.level = 0)
rr.genetic <- Match(Y = Y, Tr = Tr, X = X, Weight.matrix = searched)
rr.adjusted <- Match(Y, Tr, X, Z = X[, 1:2], BiasAdjust = TRUE, Weight = 2, sample = TRUE)
rr.by <- Matchby(Y = Y, Tr = Tr, X = ps, by = factor(lalonde$nodegr), print.level = 0)
rr.by2 <- Matchby(Y = Y, Tr = Tr, X = ps, by = list(lalonde$nodegr, lalonde$married),
                  ties = TRUE, print.level = 0)
for.balance <- Match(Tr = Tr, X = ps)

print(sprintf("%a", c(rr.pairs$est, rr.random$est, rr.genetic$est, rr.by$est, runif(1))))
