"""Optimal gain control of a two-layer linear network (Li et al., 2024), one run to a SIMD lane."""
