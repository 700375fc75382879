"""Estimators inside estimators: the members of a blend or of a recommender."""
