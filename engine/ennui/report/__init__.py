"""Summaries, figures and claims."""
