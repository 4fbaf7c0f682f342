"""The search for the best of a criterion's many local optima."""
