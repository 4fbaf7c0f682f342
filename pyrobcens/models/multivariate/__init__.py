"""Robust location and covariance, with distances, outliers and principal components."""
