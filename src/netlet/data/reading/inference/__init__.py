"""Infer each column's type and value format, and parse its values."""
