"""Numerical building blocks that every family shares. Nothing here knows about formulas."""
