"""Spreading numbered tasks over threads, processes or a Dask cluster. It knows nothing of them."""
