"""Regression of a censored response that may also hold outliers."""
