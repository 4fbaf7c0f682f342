"""A Dask frame as a design whose rows are read again, partition by partition, for each pass."""
