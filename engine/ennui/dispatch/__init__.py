"""Spreading numbered tasks over joblib's workers. It knows nothing of what the tasks compute."""
