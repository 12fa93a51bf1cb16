# In the style of a notebook on 401(k) eligibility: one seed and one variable for many learners.
suppressMessages({
  library(DoubleML)
  library(mlr3)
  library(mlr3learners)
})
lgr::get_logger("mlr3")$set_threshold("warn")
set.seed(1)
n <- 300
pension <- data.frame(inc = rexp(n), age = runif(n, 25, 64), marr = rbinom(n, 1, 0.6))
pension$e401 <- rbinom(n, 1, plogis(0.5 * pension$inc - 0.6))
pension$p401 <- pension$e401 * rbinom(n, 1, 0.7)
pension$net_tfa <- with(pension, 2 * p401 + inc + age / 20 + rnorm(n))

terms <- model.frame(~ poly(inc, 3, raw = TRUE) + poly(age, 2, raw = TRUE) + marr, pension)
flexible <- data.table::as.data.table(cbind(pension[c("net_tfa", "e401")], terms))
data_flexible <- DoubleMLData$new(flexible, y_col = "net_tfa", d_cols = "e401")
covariates <- c("inc", "age", "marr")
data_base <- DoubleMLData$new(pension, y_col = "net_tfa", d_cols = "e401", x_cols = covariates)
data_iv <- DoubleMLData$new(pension, y_col = "net_tfa", d_cols = "p401", z_cols = "e401",
                            x_cols = covariates)

set.seed(123)
lasso <- lrn("regr.cv_glmnet", nfolds = 5, s = "lambda.min")
lasso_class <- lrn("classif.cv_glmnet", nfolds = 5, s = "lambda.min")
dml_plr <- DoubleMLPLR$new(data_flexible, ml_g = lasso, ml_m = lasso_class, n_folds = 3)
dml_plr$fit(store_predictions = TRUE)
dml_plr$summary()

dml_plr <- DoubleMLPLR$new(
  data_base, lrn("regr.xgboost", nrounds = 15, objective = "reg:squarederror"),
  lrn("classif.xgboost", nrounds = 10, eta = 0.1, eval_metric = "logloss"), n_folds = 3
)
dml_plr$fit()
print(dml_plr$confint())

dml_irm <- DoubleMLIRM$new(data_base, lrn("regr.ranger", num.trees = 50),
                           lrn("classif.ranger", num.trees = 50), trimming_threshold = 0.01,
                           n_folds = 3)
dml_irm$set_ml_nuisance_params("ml_m", "e401", list(max.depth = 3))
dml_irm$fit()
print(is.null(dml_irm$predictions))

dml_iivm <- DoubleMLIIVM$new(data_iv, lrn("regr.rpart"), lrn("classif.log_reg"),
                             lrn("classif.log_reg"), n_folds = 3, trimming_threshold = 0.01,
                             subgroups = list(always_takers = FALSE, never_takers = TRUE))
dml_iivm$fit()
print(sprintf("%a", c(dml_plr$coef, dml_irm$coef, dml_iivm$coef, runif(1))))
