"""Assign rows to folds and validation sets."""
