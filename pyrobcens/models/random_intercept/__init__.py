"""Censored regression with a Gaussian random intercept."""
