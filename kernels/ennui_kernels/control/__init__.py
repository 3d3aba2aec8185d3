"""Optimal gain control of a two-layer linear network (Li et al., 2024).

The kernels compute a *vector of runs* at once, one run in each lane of a SIMD register. The lane is
therefore the last axis of every array.

To follow a run, begin at `experiment.py`. The paper's equations are in `equations.py`, and the
tuned forms of the search for G are in the files whose names begin with `fast_`. `shortcut.py` has
an approximation of the search, which runs only if it is asked for.
"""
