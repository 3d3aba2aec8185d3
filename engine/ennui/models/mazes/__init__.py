"""Mazes and tabular worlds, which `replay` and `sequences` share."""
