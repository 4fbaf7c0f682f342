"""Covariance matrices and tests, from arrays."""
