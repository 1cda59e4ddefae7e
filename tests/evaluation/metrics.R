# Prints the metrics of synthetic probabilities, as pROC, caret and glm give them.
row <- 1:200
probability <- (row * 37) %% 49 / 50 + 0.01
outcome <- (row * 53) %% 101 / 101 < 0.15 + 0.6 * probability
as_class <- function(x) factor(x, c(FALSE, TRUE))
predicted <- as_class(probability >= 0.3)
confusion <- caret::confusionMatrix(predicted, as_class(outcome), positive = "TRUE")
curve <- pROC::roc(outcome, probability, levels = c(FALSE, TRUE), direction = "<")
fit <- glm(outcome ~ qlogis(probability), binomial, control = list(epsilon = 1e-12))
observed <- 10 * probability + (row * 53) %% 101 / 20
cat(sprintf("%.10f", c(
  pROC::auc(curve),
  ModelMetrics::brier(as.numeric(outcome), probability),
  ModelMetrics::logLoss(as.numeric(outcome), probability),
  confusion$overall["Accuracy"],
  confusion$byClass[c("Sensitivity", "Specificity", "Precision")],
  coef(fit)[2],
  caret::RMSE(14 * probability, observed),
  caret::MAE(14 * probability, observed),
  caret::R2(14 * probability, observed, formula = "traditional"),
  pROC::ci.auc(curve, method = "delong")[c(1, 3)]
)), sep = "\n")
