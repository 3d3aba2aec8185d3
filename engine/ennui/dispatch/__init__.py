"""Batches of runs -> threads, processes or a Dask cluster."""
