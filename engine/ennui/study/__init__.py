"""From a study file to its conditions, and to the runs that those need."""
