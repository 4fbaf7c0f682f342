"""Regression quantiles of an observed or a censored response."""
