"""Finished runs: the parts that they are saved in, and the HDF5 file that those are joined into.

A pool is stored just as a run is, as one row. So what is said here of runs holds for pools too.
"""
