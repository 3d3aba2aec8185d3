"""Finished runs: their parts, and the HDF5 file that those are joined into."""
