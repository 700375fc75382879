"""The blend of several estimators."""
