"""The template that every estimator follows, inner estimators, and the baseline."""
