"""Instrumental variables: two-stage least squares, Tobit, and robust regression."""
