"""A fit's result: its file, the comparison of its candidates, and its tables and figures."""
