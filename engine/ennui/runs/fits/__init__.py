"""The bundled fits."""
