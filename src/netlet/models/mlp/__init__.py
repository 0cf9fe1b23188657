"""The multilayer perceptron, trained by scikit-learn's conventions (docs/guides/scikit-learn.md)."""
