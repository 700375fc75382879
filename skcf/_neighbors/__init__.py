"""Estimators that predict from similar items and users."""
