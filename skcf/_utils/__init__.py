"""Checks, shared docstrings, optional imports and execution."""
