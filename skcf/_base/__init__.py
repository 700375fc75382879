"""The template that every estimator follows, and the baseline."""
