"""Prioritised replay with multi-step backups, and its direction (Mattar & Daw, 2018)."""
