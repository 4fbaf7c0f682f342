"""Absorbed effects: an intercept for each level of any number of factors."""
