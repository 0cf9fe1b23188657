"""Detect outliers in targets and features (docs/guides/outliers.md), using only NumPy."""
