"""Slow, literal NumPy versions of the kernels, written from the papers. They share no code."""
