"""Models of two equations: sample selection, and hurdles."""
