"""A study file -> conditions -> the runs that they need."""
