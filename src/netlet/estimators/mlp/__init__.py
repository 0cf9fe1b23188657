"""Drop-in replacements for scikit-learn's multi-layer perceptrons (docs/guides/scikit-learn.md)."""
