"""Solvers: conditioned arrays in, a small frozen record out."""
