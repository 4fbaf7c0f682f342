"""The results of fits to a Dask frame."""
