"""One folder for each family: its functions, solver, results and comparison with R."""
