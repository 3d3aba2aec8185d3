"""Batches of runs -> workers, through joblib."""
