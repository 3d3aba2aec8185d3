"""Summaries of results, and the answers drawn from them."""
