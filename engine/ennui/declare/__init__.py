"""How a model is declared, and how a researcher's own is loaded. It knows no model by name."""
