"""`ELMRegressor` and `ELMClassifier`, the scikit-learn estimators."""
