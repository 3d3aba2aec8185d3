"""The `resource` model, which is also the example of a researcher's own."""
