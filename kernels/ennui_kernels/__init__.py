"""Ennui's mathematics, compiled: arrays in, arrays out."""
