"""The regression model of a hierarchy: formulas, the covariates that they code, and their terms."""
