"""The tests, laid out as the package is. None needs R."""
