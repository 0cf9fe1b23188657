"""Compute scores and their confidence intervals."""
