"""The estimator functions: build the design, solve, wrap."""
