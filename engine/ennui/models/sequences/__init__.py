"""The `sequences` model: forward and reverse replay (Mattar & Daw, 2018)."""
