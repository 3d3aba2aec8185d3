"""The bundled mazes."""
