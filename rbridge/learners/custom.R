# An mlr3 learner made of two functions. `train(task)` gives a model, and `predict(model, task,
# settings)` a number per row: for a binary learner, the probability of "1".
custom_learner <- function(binary, train, predict) {
  parent <- if (binary) mlr3::LearnerClassif else mlr3::LearnerRegr
  R6::R6Class("CustomLearner", inherit = parent,
    public = list(initialize = function() {
      super$initialize(
        id = "custom", feature_types = c("integer", "numeric"),
        param_set = paradox::ps(settings = paradox::p_uty(tags = "predict")),
        predict_types = c("response", if (binary) "prob"),
        properties = c("missings", "weights", if (binary) "twoclass")
      )
      if (binary) self$predict_type <- "prob"
    }),
    private = list(
      .train = function(task) list(train(task)),
      .predict = function(task) {
        values <- predict(self$model[[1]], task, self$param_set$values$settings)
        if (binary) list(prob = cbind("0" = 1 - values, "1" = values)) else list(response = values)
      }
    )
  )$new()
}
