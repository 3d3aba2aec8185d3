"""Finished runs: the parts that they are saved in, and the HDF5 file that those are joined into."""
