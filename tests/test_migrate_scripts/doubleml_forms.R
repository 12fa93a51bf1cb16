# Every model and way of splitting, with learners whose results R's random state fixes.
suppressMessages(library(DoubleML))
lgr::get_logger("mlr3")$set_threshold("warn")
library(mlr3learners)
linear <- mlr3::lrn("regr.lm")
logit <- mlr3::lrn("classif.log_reg")
lasso <- mlr3::lrn("regr.cv_glmnet", nfolds = 3)
forest <- mlr3::lrn("regr.ranger", num.trees = 20)
set.seed(3)
n <- 120
rows <- data.frame(x2 = rnorm(n), x10 = rnorm(n), B = rnorm(n), z1 = rnorm(n), z2 = rnorm(n),
                   kind = gl(3, 1, n), firm = sample(letters[1:12], n, TRUE), year = rep(1:10, 12))
rows$d <- rbinom(n, 1, plogis(rows$x2 / 2))
rows$dose <- rows$z1 + rows$z2 + rows$x2 + rnorm(n)
rows$y <- rows$d + rows$dose + rows$x10 + rnorm(n)
rows$cured <- as.numeric(rows$y > 0)
rows$firm <- factor(rows$firm)
roles <- function(d = "d", x = c("x2", "x10", "B"), y = "y", ..., class = DoubleMLData) {
  class$new(rows, y_col = y, d_cols = d, x_cols = x, ...)
}

att <- DoubleMLIRM$new(roles(x = c("x2", "kind")), linear, logit, score = "ATTE", n_folds = 2,
                       n_rep = 2, dml_procedure = "dml1")
att$fit()
binary <- DoubleMLIRM$new(roles(y = "cured"), mlr3::lrn("regr.rpart"), logit, n_folds = 2)
binary$fit()
iv_type <- DoubleMLPLR$new(roles(), linear, linear, linear, score = "IV-type", n_folds = 2)
iv_type$fit()
halves <- DoubleMLPLR$new(roles(), linear, logit, n_folds = 2, apply_cross_fitting = FALSE)
halves$fit()
several <- DoubleMLPLR$new(roles(c("d", "dose")), linear, linear, n_folds = 2)
suppressMessages(several$fit())
instruments <- DoubleMLPLIV$new(roles("dose", c("x2", "kind"), z_cols = c("z1", "z2")),
                                forest, forest, forest, n_folds = 2)
instruments$fit()
partial_z <- DoubleMLPLIV$new(roles("dose", z_cols = "z1"), ml_r = linear, partialX = FALSE,
                              partialZ = TRUE, n_folds = 2)
partial_z$fit()
partial_xz <- DoubleMLPLIV$new(roles("dose", z_cols = c("z1", "z2")), linear, linear, lasso,
                               partialZ = TRUE, n_folds = 2)
partial_xz$fit()
rows$A <- rows$z1  # an instrument that sorts before the covariates
sorted_in <- DoubleMLPLIV$new(roles("dose", z_cols = c("A", "z2")), linear, lasso, linear,
                              partialZ = TRUE, n_folds = 2)
sorted_in$fit()

# The lasso's inner folds come from the state at $fit(), and the outer ones from that at $new().
one_way <- DoubleMLPLR$new(roles(cluster_cols = "firm", class = DoubleMLClusterData), lasso, linear,
                           n_folds = 2)
two_way <- DoubleMLPLIV$new(
  roles("dose", z_cols = "z1", cluster_cols = c("firm", "year"), class = DoubleMLClusterData),
  lasso, linear, linear, n_folds = 2
)
one_way$fit()
two_way$fit()

own_folds <- DoubleMLPLR$new(roles(), linear, linear, draw_sample_splitting = FALSE)
own_folds$set_sample_splitting(list(train_ids = list(51:n, 1:50), test_ids = list(1:50, 51:n)))
own_folds$fit()

own_folds$set_sample_splitting(list(train_ids = list(61:n, 1:50), test_ids = list(1:50, 51:n)))
own_folds$fit()
unknown <- DoubleMLPLR$new(roles(), mlr3::lrn("regr.featureless"), linear, n_folds = 2)
unknown$fit()
extra <- DoubleMLPLR$new(roles(), mlr3::lrn("regr.ranger", num.trees = 5, splitrule = "extratrees"),
                         linear, n_folds = 2)
extra$fit()
by_arm <- DoubleMLIRM$new(roles(), forest, logit, n_folds = 2)
by_arm$set_ml_nuisance_params("ml_g0", "d", list(num.trees = 5))
by_arm$fit()
