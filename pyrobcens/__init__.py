"""Censored and robust regression in pure Python, checked against R."""
